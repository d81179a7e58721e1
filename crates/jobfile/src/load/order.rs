//! The order in which the jobs of several files are submitted.

use std::collections::HashMap;

use ganger_spec::Name;

use crate::Document;

/// Joins the files' documents. A name in `after` means a job that was submitted earlier, so a job
/// that another file waits for is moved ahead: the names of files must not decide what runs.
pub fn awaited_first(files: Vec<Vec<Document>>) -> Vec<Document> {
    let mut documents = Vec::new();
    let mut file_of = Vec::new();
    for (position, file) in files.into_iter().enumerate() {
        documents.extend(file);
        file_of.resize(documents.len(), position);
    }
    let needs = needs(&documents, &file_of);

    // A depth-first search, in which a document follows all that it needs.
    let mut waiting: Vec<_> = documents.into_iter().map(Some).collect();
    let mut is_entered = vec![false; waiting.len()];
    let mut ordered = Vec::new();
    for first in 0..waiting.len() {
        let mut stack = vec![first];
        while let Some(&position) = stack.last() {
            is_entered[position] = true;
            if let Some(needed) = needs[position].iter().find(|needed| !is_entered[**needed]) {
                stack.push(*needed);
                continue;
            }
            if let Some(document) = waiting[position].take() {
                ordered.push(document);
            }
            stack.pop();
        }
    }
    ordered
}

/// The positions of the jobs that each document waits for. A name means the nearest earlier job
/// that has it, or else the first in a later file.
fn needs(documents: &[Document], file_of: &[usize]) -> Vec<Vec<usize>> {
    let mut by_name = HashMap::<&Name, Vec<usize>>::new();
    for (position, document) in documents.iter().enumerate() {
        if let Document::Job(job) = document {
            by_name.entry(&job.name).or_default().push(position);
        }
    }
    let mut needs = vec![Vec::new(); documents.len()];
    for (position, document) in documents.iter().enumerate() {
        let Document::Job(job) = document else { continue };
        for awaited in job.awaited_jobs() {
            let Some(named) = by_name.get(awaited.name()) else { continue };
            let (earlier, later) = named.split_at(named.partition_point(|other| *other < position));
            let in_same_file = later.partition_point(|other| file_of[*other] == file_of[position]);
            if let Some(needed) = earlier.last().or(later.get(in_same_file)) {
                needs[position].push(*needed);
            }
        }
    }
    needs
}
