//! The names of output files, such as `slurm-%j.out`.

use std::path::PathBuf;

use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use super::{StepId, hosts};

/// What Slurm prints for the index of a job that is in no array.
const NO_INDEX: u64 = 4_294_967_294;
const WIDEST: usize = 10;

/// The name of a file, in which `%` and a letter stand for something about the job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileName(pub String);

/// What the letters in a [`FileName`] stand for.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub job: JobId,
    pub job_name: &'a str,
    pub user: &'a str,
    /// The array's id, and the job's index in it.
    pub element: Option<(JobId, u32)>,
    pub step: StepId,
    pub node: u32,
    pub task: u32,
}

impl FileName {
    pub fn expand(&self, names: Names) -> PathBuf {
        if self.0.eq_ignore_ascii_case("none") {
            return "/dev/null".into();
        }
        // A backslash anywhere turns all replacement off.
        if self.0.contains('\\') {
            return self.0.replace('\\', "").into();
        }
        let mut path = String::new();
        let mut rest = self.0.as_str();
        while let Some((before, after)) = rest.split_once('%') {
            path.push_str(before);
            let from_letter = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let width = after[..after.len() - from_letter.len()].parse().unwrap_or(0).min(WIDEST);
            match from_letter.chars().next().and_then(|letter| names.value(letter, width)) {
                Some(value) => {
                    path.push_str(&value);
                    rest = &from_letter[1..];
                }
                None => {
                    path.push('%');
                    rest = after;
                }
            }
        }
        (path + rest).into()
    }
}

impl Names<'_> {
    fn value(self, letter: char, width: usize) -> Option<String> {
        let padded = |number: u64| format!("{number:0width$}");
        Some(match (letter, self.step) {
            ('%', _) => "%".into(),
            ('j', _) | ('J', StepId::Batch) => padded(self.job.0),
            ('J', step) => format!("{}.{step}", padded(self.job.0)),
            ('A', _) => padded(self.element.map_or(self.job, |(array, _)| array).0),
            ('a', _) => padded(self.element.map_or(NO_INDEX, |(_, index)| index.into())),
            ('b', _) => padded(self.element.map_or(NO_INDEX, |(_, index)| index.into()) % 10),
            ('s', StepId::Numbered(step)) => padded(step.into()),
            ('s', step) => step.to_string(),
            ('n', _) => padded(self.node.into()),
            ('t', _) => padded(self.task.into()),
            ('N', _) => hosts::of_node(self.node),
            ('u', _) => self.user.into(),
            ('x', _) => self.job_name.into(),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_are_replaced_once_and_padded() {
        let names = Names {
            job: JobId(12),
            job_name: "%j",
            user: "ann",
            element: Some((JobId(15), 3)),
            step: StepId::Numbered(1),
            node: 0,
            task: 2,
        };
        for (pattern, expected) in [
            ("%u/%A_%4a.%J-%t", "ann/15_0003.12.1-2"),
            ("%x 100%% %q %", "%j 100% %q %"),
            ("\\%j", "%j"),
        ] {
            assert_eq!(FileName(pattern.into()).expand(names), PathBuf::from(expected));
        }
    }
}
