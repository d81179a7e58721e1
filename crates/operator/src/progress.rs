//! How a job stands, in the terms that every kind's status is made from.

use ganger_api::{Job, JobState};
use ganger_spec::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Running,
    Restarting,
    Suspending,
    Suspended,
    /// Pods remain, and the outcome may still change.
    Finishing(Outcome),
    Ended(Outcome),
}

/// One task's replicas.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// With a pod that does not run yet.
    pub starting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// Counted only where replicas share their retries.
    pub failed_attempts: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Progress {
    pub(crate) stage: Stage,
    /// One of Ganger's reason codes, or empty.
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) restarts: u32,
    pub(crate) tasks: Vec<(Name, Tally)>,
    /// Of an Indexed Job that has ended.
    pub(crate) succeeded_indexes: Vec<u32>,
    pub(crate) failed_indexes: Vec<u32>,
}

impl Tally {
    pub(crate) fn sum<'a>(all: impl Iterator<Item = &'a (Name, Self)>) -> Self {
        all.fold(Self::default(), |sum, (_, it)| Self {
            starting: sum.starting + it.starting,
            running: sum.running + it.running,
            succeeded: sum.succeeded + it.succeeded,
            failed: sum.failed + it.failed,
            failed_attempts: sum.failed_attempts + it.failed_attempts,
        })
    }

    pub(crate) fn active(self) -> u32 {
        self.starting + self.running
    }

    pub(crate) fn have_run(self) -> u32 {
        self.running + self.succeeded + self.failed
    }
}

impl Progress {
    pub fn of(job: Job, restarts: u32, tasks: Vec<(Name, Tally)>) -> Self {
        let outcome = match job.verdict {
            Some(JobState::Succeeded) => Outcome::Succeeded,
            Some(JobState::Cancelled) => Outcome::Cancelled,
            _ => Outcome::Failed,
        };
        let (mut reason, mut message) =
            (job.why.reason.unwrap_or_default(), job.why.message.unwrap_or_default());
        let total = Tally::sum(tasks.iter());
        let stage = match job.state {
            state if state.is_final() => Stage::Ended(outcome),
            JobState::Finishing => Stage::Finishing(outcome),
            JobState::Suspended => Stage::Suspended,
            _ if reason == "suspending" => Stage::Suspending,
            _ if reason == "restarting" => Stage::Restarting,
            JobState::Running if total.have_run() > 0 => Stage::Running,
            _ => Stage::Waiting,
        };
        if stage == Stage::Waiting && reason.is_empty() {
            (reason, message) = ("starting".into(), "its pods are starting".into());
        }
        Self { restarts, tasks, ..Self::bare(stage, &reason, message) }
    }

    /// For an object that has no job.
    pub(crate) fn bare(stage: Stage, reason: &str, message: impl Into<String>) -> Self {
        let (restarts, tasks, succeeded_indexes, failed_indexes) = Default::default();
        let (reason, message) = (reason.into(), message.into());
        Self { stage, reason, message, restarts, tasks, succeeded_indexes, failed_indexes }
    }

    pub(crate) fn total(&self) -> Tally {
        Tally::sum(self.tasks.iter())
    }

    /// As Kubernetes spells reasons: `queue_ceiling` is `QueueCeiling`.
    pub(crate) fn camel_reason(&self) -> String {
        let capital = |word: &str| {
            let mut letters = word.chars();
            letters.next().map(|it| it.to_ascii_uppercase()).into_iter().chain(letters).collect()
        };
        self.reason.split('_').map::<String, _>(capital).collect()
    }
}
