//! `JOB`, `JOB/TASK` or `JOB/TASK/INDEX` on the command line.

use std::str::FromStr;

use ganger_api::{Parent, Part};
use ganger_client::Client;
use ganger_spec::{BadValue, JobRef, Name};

use crate::error::{Error, Result};

/// A job, or a task or replica of one, as a user names it.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub job: JobRef,
    pub part: Part,
}

impl Target {
    /// The service, schedule or template that this names. `None` if it is a job, or a part of one.
    pub async fn parent(&self, client: &Client) -> Result<Option<Parent>> {
        if self.part.task.is_some() {
            return Ok(None);
        }
        Ok(client.find_parent(&self.job).await?)
    }

    /// Like [`Self::parent`], but only a service.
    pub async fn service(&self, client: &Client) -> Result<Option<Parent>> {
        Ok(self.parent(client).await?.filter(|parent| parent.service.is_some()))
    }

    /// Takes in a task that was given as an argument of its own.
    pub fn narrowed_to(mut self, task: Option<Name>) -> Result<Self> {
        if task.is_some() && self.part.task.is_some() {
            return Err(Error::input("give the task once: as JOB/TASK, or as JOB TASK"));
        }
        self.part.task = self.part.task.or(task);
        Ok(self)
    }
}

impl FromStr for Target {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let index = |text: &str| {
            text.parse().map_err(|_| BadValue(format!("{text:?} is not the index of one replica")))
        };
        let mut pieces = text.splitn(3, '/');
        let job = pieces.next().unwrap_or_default().parse()?;
        let task = pieces.next().map(str::parse).transpose()?;
        Ok(Self { job, part: Part { task, index: pieces.next().map(index).transpose()? } })
    }
}

/// The error for an option that a command takes only when its target is a job.
pub fn only_for_jobs(what: &str) -> Error {
    Error::input(format!("{what} is for jobs, and this is a service"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_has_up_to_three_pieces() {
        let Target { job, part } = "train/worker/3".parse().unwrap();
        assert_eq!(job.to_string(), "train");
        assert_eq!(part, Part { task: "worker".parse().ok(), index: Some(3) });
        assert_eq!("17".parse::<Target>().unwrap().part, Part::default());
        for text in ["", "a/", "/b", "a//1", "a/b/c", "a/b/-1", "a/b/1/2"] {
            assert!(text.parse::<Target>().is_err(), "{text:?}");
        }
    }
}
