//! A target that may name several replicas, as `JOB/TASK/3,10-19` does.

use std::{fmt, str::FromStr};

use ganger_api::{Part, ReplicasQuery};
use ganger_spec::{BadValue, Indexes, JobRef};

use super::Target;

/// A job, a task, or any of a task's replicas.
#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    /// With a `range`, this names the task.
    pub target: Target,
    /// Two or more replicas. A single one is the target's own index.
    pub range: Option<Indexes>,
}

impl Selection {
    /// The query that lists its replicas.
    pub fn replicas(&self) -> ReplicasQuery {
        let Part { task, index } = self.target.part.clone();
        ReplicasQuery { task, index, indexes: self.range.clone(), ..ReplicasQuery::default() }
    }
}

impl From<JobRef> for Selection {
    fn from(job: JobRef) -> Self {
        Self { target: Target { job, part: Part::default() }, range: None }
    }
}

impl FromStr for Selection {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let Some((slash, _)) = text.match_indices('/').nth(1) else {
            return Ok(Self { target: text.parse()?, range: None });
        };
        let mut target: Target = text[..slash].parse()?;
        let indexes = Indexes::parse_unordered(&text[slash + 1..])?;
        if indexes.count() > 1 {
            return Ok(Self { target, range: Some(indexes) });
        }
        target.part.index = Some(indexes.first());
        Ok(Self { target, range: None })
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Target { job, part } = &self.target;
        write!(f, "{job}")?;
        if let Some(task) = &part.task {
            write!(f, "/{task}")?;
        }
        match self.range.clone().or(part.index.map(Indexes::only)) {
            Some(indexes) => write!(f, "/{indexes}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_several_replicas_make_a_range() {
        let several: Selection = "sweep/train/10-19,3".parse().unwrap();
        assert_eq!(several.to_string(), "sweep/train/3,10-19");
        assert_eq!(several.target, "sweep/train".parse().unwrap());
        let one: Selection = "sweep/train/3-3".parse().unwrap();
        assert_eq!((one.target, one.range), ("sweep/train/3".parse().unwrap(), None));
        for text in ["a/b/", "a/b/4-2", "a/b/1,", "a/b/1/2", "a//1-2"] {
            assert!(text.parse::<Selection>().is_err(), "{text:?}");
        }
    }
}
