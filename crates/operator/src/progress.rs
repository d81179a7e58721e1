//! How a job stands, in the terms that every kind's status is made from.

use ganger_api::{Job, JobState};
use ganger_spec::Name;

/// A job's verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Succeeded,
    Failed,
    Cancelled,
}

/// Where a job is in its life, as finely as any kind's status tells.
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

/// How many of one task's replicas are in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Replicas whose pod does not run yet.
    pub starting: u32,
    pub running: u32,
    /// Pods that have been told to stop, and have not ended yet.
    pub stopping: u32,
    pub succeeded: u32,
    pub failed: u32,
    /// Failed attempts, which are counted only where replicas share their retries.
    pub failed_attempts: u32,
}

/// What a job's policies have restarted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Restarts {
    pub all: u32,
    /// Those that count towards the job's limit, with the one that was one too many.
    pub counted: u32,
    pub is_under_way: bool,
}

/// How one job stands at one moment. Every kind's status is made from this alone, and from the
/// status before.
#[derive(Debug, Clone, PartialEq)]
pub struct Progress {
    pub(crate) stage: Stage,
    /// One of Ganger's reason codes, or empty.
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) restarts: Restarts,
    pub(crate) tasks: Vec<(Name, Tally)>,
    /// The object has an edit that its job has not followed.
    pub(crate) is_behind_object: bool,
    /// The indexes are filled in only for an Indexed Job that has ended.
    pub(crate) succeeded_indexes: Vec<u32>,
    pub(crate) failed_indexes: Vec<u32>,
}

impl Tally {
    pub(crate) fn sum<'a>(all: impl Iterator<Item = &'a (Name, Self)>) -> Self {
        all.fold(Self::default(), |sum, (_, tally)| Self {
            starting: sum.starting + tally.starting,
            running: sum.running + tally.running,
            stopping: sum.stopping + tally.stopping,
            succeeded: sum.succeeded + tally.succeeded,
            failed: sum.failed + tally.failed,
            failed_attempts: sum.failed_attempts + tally.failed_attempts,
        })
    }

    pub(crate) fn active(self) -> u32 {
        self.starting + self.running + self.stopping
    }

    pub(crate) fn have_run(self) -> u32 {
        self.running + self.succeeded + self.failed
    }
}

impl Progress {
    pub fn of(job: Job, restarts: Restarts, tasks: Vec<(Name, Tally)>) -> Self {
        let outcome = match job.verdict {
            Some(JobState::Succeeded) => Outcome::Succeeded,
            Some(JobState::Cancelled) => Outcome::Cancelled,
            _ => Outcome::Failed,
        };
        let mut reason = job.why.reason.unwrap_or_default();
        let mut message = job.why.message.unwrap_or_default();
        let total = Tally::sum(tasks.iter());
        let stage = match job.state {
            state if state.is_final() => Stage::Ended(outcome),
            JobState::Finishing => Stage::Finishing(outcome),
            JobState::Suspended => Stage::Suspended,
            _ if reason == "suspending" => Stage::Suspending,
            _ if reason == "restarting" || restarts.is_under_way => Stage::Restarting,
            // A job that is scaled to nothing lacks nothing.
            _ if reason == "no_replicas" => Stage::Running,
            JobState::Running if total.have_run() > 0 => Stage::Running,
            _ => Stage::Waiting,
        };
        if stage == Stage::Waiting && reason.is_empty() {
            reason = "starting".into();
            message = "its pods are starting".into();
        }
        Self { restarts, tasks, ..Self::bare(stage, &reason, message) }
    }

    /// The progress of an object that has no job.
    pub(crate) fn bare(stage: Stage, reason: &str, message: impl Into<String>) -> Self {
        Self {
            stage,
            reason: reason.into(),
            message: message.into(),
            restarts: Restarts::default(),
            tasks: Vec::new(),
            is_behind_object: false,
            succeeded_indexes: Vec::new(),
            failed_indexes: Vec::new(),
        }
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        match self.stage {
            Stage::Finishing(outcome) | Stage::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(crate) fn total(&self) -> Tally {
        Tally::sum(self.tasks.iter())
    }

    /// The reason as Kubernetes would spell it: `queue_ceiling` is `QueueCeiling`.
    pub(crate) fn camel_reason(&self) -> String {
        let mut camel = String::new();
        for word in self.reason.split('_') {
            let mut letters = word.chars();
            if let Some(first) = letters.next() {
                camel.push(first.to_ascii_uppercase());
            }
            camel.extend(letters);
        }
        camel
    }
}
