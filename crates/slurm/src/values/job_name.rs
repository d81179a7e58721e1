//! How a command line names jobs, elements of arrays and steps.

use std::{collections::BTreeSet, fmt};

use ganger_spec::JobId;
use serde::{Deserialize, Serialize};

use super::{number, parse_indexes};

/// A step of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepId {
    /// The script itself.
    Batch,
    /// An `srun`, counted from 0.
    Numbered(u32),
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Batch => f.write_str("batch"),
            Self::Numbered(number) => number.fmt(f),
        }
    }
}

/// `12`, `12_3` or `12_[1-5]`, and any `.STEP` after that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobName {
    /// A job, or all of an array if this is an array's id.
    pub id: JobId,
    /// Only these elements of the array.
    pub indexes: Option<BTreeSet<u32>>,
    pub step: Option<StepId>,
    text: String,
}

impl JobName {
    pub fn parse(text: &str) -> Option<Self> {
        let (job, step) = match text.split_once('.') {
            None => (text, None),
            Some((job, "batch")) => (job, Some(StepId::Batch)),
            Some((job, step)) => (job, Some(StepId::Numbered(number(step)?))),
        };
        let (id, indexes) = match job.split_once('_') {
            None => (job, None),
            Some((id, "*")) => (id, None),
            Some((id, indexes)) => {
                // `squeue` prints an array's throttle there too, and its rows get pasted.
                let ranges = indexes.trim_matches(['[', ']']).split('%').next()?;
                (id, Some(parse_indexes(ranges)?))
            }
        };
        let id = JobId(number::<i64>(id).filter(|id| *id > 0)? as u64);
        Some(Self { id, indexes, step, text: text.into() })
    }

    /// All of a job, or of the array that has its id.
    pub fn whole(id: JobId) -> Self {
        Self { id, indexes: None, step: None, text: id.to_string() }
    }

    /// The same name, in the form that shows it to be an array's.
    pub fn as_array(&self) -> Self {
        Self { text: format!("{}_*", self.id), ..self.clone() }
    }

    /// The names in a list, which has commas or spaces between them.
    pub fn split(list: &str) -> impl Iterator<Item = &str> {
        super::hosts::split_outside_brackets(list)
    }
}

/// As it was typed.
impl fmt::Display for JobName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_names_jobs_elements_and_steps() {
        let names: Vec<_> = JobName::split("7,12_[1,4-5%2] 12_3.batch")
            .map(|n| JobName::parse(n).unwrap())
            .collect();
        assert_eq!((names[0].id, &names[0].indexes), (JobId(7), &None));
        assert_eq!(names[1].indexes, Some([1, 4, 5].into()));
        assert_eq!(names[2].step, Some(StepId::Batch));
        for text in ["", "0", "x", "12_", "12.x", "-1", "18446744073709551615"] {
            assert_eq!(JobName::parse(text), None, "{text}");
        }
    }
}
