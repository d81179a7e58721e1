//! The order in which the jobs of several files are submitted.

use std::collections::HashMap;

use ganger_spec::Name;

use crate::Document;

/// Joins the files' documents. A name in `after` means a job that was submitted earlier, so a job
/// that another file waits for is moved ahead: the names of files must not decide what runs.
pub fn awaited_first(files: Vec<Vec<Document>>) -> Vec<Document> {
    let files = files.into_iter().enumerate();
    let all: Vec<_> =
        files.flat_map(|(file, its)| its.into_iter().map(move |it| (file, it))).collect();
    let needs = needs(&all);
    let mut waiting: Vec<_> = all.into_iter().map(|(_, document)| Some(document)).collect();
    let (mut ordered, mut is_entered) = (Vec::new(), vec![false; waiting.len()]);
    for first in 0..waiting.len() {
        let mut trail = vec![first];
        while let Some(&position) = trail.last() {
            is_entered[position] = true;
            match needs[position].iter().find(|needed| !is_entered[**needed]) {
                Some(needed) => trail.push(*needed),
                None => {
                    ordered.extend(waiting[position].take());
                    trail.pop();
                }
            }
        }
    }
    ordered
}

/// For each document, the positions of the jobs that it waits for.
fn needs(all: &[(usize, Document)]) -> Vec<Vec<usize>> {
    let mut positions = HashMap::<&Name, Vec<usize>>::new();
    for (position, (_, document)) in all.iter().enumerate() {
        if let Document::Job(job) = document {
            positions.entry(&job.name).or_default().push(position);
        }
    }
    let needs_of = |(position, (file, document)): (usize, &(usize, Document))| {
        let Document::Job(job) = document else { return Vec::new() };
        let awaited = job.after.keys().filter_map(|other| {
            let namesakes = positions.get(other.name())?;
            let (earlier, rest) =
                namesakes.split_at(namesakes.partition_point(|it| *it < position));
            earlier.last().or(rest.get(rest.partition_point(|it| all[*it].0 == *file))).copied()
        });
        awaited.collect()
    };
    all.iter().enumerate().map(needs_of).collect()
}
