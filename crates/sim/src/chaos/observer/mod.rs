//! Checks the promises from outside. It sees what the fake engine really does, the job specs,
//! and what a client is told. It calls none of the core's logic.

mod answers;
mod decisions;
mod idle_gpus;
mod mending;
mod orchestration;
mod policies;
mod precedence;
mod reactions;
mod resizes;
mod starts;
mod succession;
mod timeouts;
mod waiting;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ganger_api as api;
use ganger_core::{AttemptId, Exit, Start, Time};
use ganger_spec::{JobId, JobSpec, Name, QueueSpec, TaskIx};

use crate::{
    engine::{Engine, Excuse, Fact},
    failure::{Check, require},
    rig::Label,
};

/// No replica here has a reason to run this often.
const ENDLESS_ATTEMPTS: u32 = 1000;

/// All that has really happened in a run, and all that its clients have been told.
#[derive(Default)]
pub struct Observer {
    lives: BTreeMap<AttemptId, Life>,
    /// The keys of `lives`, by job.
    attempts: BTreeSet<(JobId, AttemptId)>,
    pub jobs: BTreeMap<JobId, Known>,
    pub a_node_fell_silent: bool,
    /// An attempt has been given up whose process had not begun. The core cannot know that.
    has_abandoned_unseen: bool,
    /// Nodes whose labels may have changed since a start there was decided.
    pub relabelled: BTreeSet<Name>,
    pub queues: Vec<QueueSpec>,
    /// The queues that are paused, from an acknowledgement until the opposite is sent. The same
    /// goes for `cordoned`.
    paused: BTreeSet<Name>,
    cordoned: BTreeSet<Name>,
    /// A commit has been stored whose orders did not all reach the engine.
    pub has_lost_orders: bool,
    evictions: usize,
    pub reactions: reactions::Reactions,
    timeouts: timeouts::Timeouts,
    pub idle_gpus: idle_gpus::IdleGpus,
    pub resizes: resizes::Resizes,
    /// The replicas whose start has been ordered.
    ordered: BTreeSet<(JobId, TaskIx, u32)>,
    bound: orchestration::Bound,
    cancelled_ranges: Vec<mending::CancelledRange>,
}

/// One process, from its start on.
struct Life {
    start: Start,
    /// The job's run when it began.
    run: u32,
    ready: bool,
    /// Its exit, and whether it had been told to stop.
    end: Option<(Exit, bool)>,
    excuse: Option<Excuse>,
    /// The process wrote output that is not on the disk yet.
    is_unsynced: bool,
}

/// A job that a client has been told of.
pub struct Known {
    pub spec: Arc<JobSpec>,
    /// The job as it was last seen; `None` once it is gone.
    pub seen: Option<api::Job>,
    /// The run for which a cancel was acknowledged.
    cancelled: Option<u32>,
    /// The run for which a suspend was acknowledged, until a resume is sent.
    suspended: Option<u32>,
    suspend_was_sent: bool,
    removal_was_sent: bool,
    /// A part of it may have been cancelled.
    was_trimmed: bool,
    /// The job may be in another queue than its spec says.
    was_moved: bool,
    /// Its tasks may have another `parallelism` than its spec says.
    was_throttled: bool,
    /// Its tasks may have other resources than they once had.
    was_amended: bool,
    /// The latest time that any clock has shown while it was final.
    final_until: Time,
}

impl Life {
    fn is_alive(&self) -> bool {
        self.end.is_none()
    }

    fn exited_cleanly(&self) -> bool {
        self.end == Some((Exit::Code(0), false))
    }

    /// Whether the process failed by its own doing.
    fn failed(&self) -> bool {
        matches!(&self.end, Some((exit, false)) if !matches!(exit, Exit::Code(0) | Exit::Lost(_)))
    }
}

impl Observer {
    fn lives_of(&self, job: JobId) -> impl DoubleEndedIterator<Item = &Life> + Clone {
        let attempts = self.attempts.range((job, AttemptId(0))..=(job, AttemptId(u64::MAX)));
        attempts.map(|(_, attempt)| &self.lives[attempt])
    }

    fn lives_of_task(
        &self,
        job: JobId,
        task: TaskIx,
    ) -> impl DoubleEndedIterator<Item = &Life> + Clone {
        self.lives_of(job).filter(move |life| life.start.task == task)
    }

    pub fn witness(&mut self, fact: Fact, engine: &Engine) -> Check {
        match fact {
            Fact::Began(start, excuse) => {
                let seen = self.jobs.get(&start.job).and_then(|job| job.seen.as_ref());
                let run = seen.map_or(0, |job| job.run);
                require!(
                    start.number < ENDLESS_ATTEMPTS,
                    "{} goes round in circles",
                    Label(&start)
                );
                self.check_room(&start, engine)?;
                self.check_gang_is_bound(&start)?;
                if excuse.is_none() {
                    self.check_start(&start, run)?;
                    self.check_growth(&start, run, engine)?;
                }
                self.attempts.insert((start.job, start.attempt));
                let earlier = self.lives.insert(
                    start.attempt,
                    Life { start, run, ready: false, end: None, excuse, is_unsynced: false },
                );
                require!(earlier.is_none(), "one attempt was started twice");
            }
            Fact::Bound(start) => self.bound.note(&start),
            Fact::Ready(attempt) => self.life(attempt, |life| life.ready = true),
            Fact::Gone { attempt, exit, stopped } => {
                self.life(attempt, |life| life.end = Some((exit, stopped)))
            }
            Fact::Excused(attempt, excuse) => {
                self.has_abandoned_unseen |=
                    excuse == Excuse::Abandoned && !self.lives.contains_key(&attempt);
                self.life(attempt, |life| life.excuse = Some(excuse));
            }
            Fact::Wrote(attempt) => self.life(attempt, |life| life.is_unsynced = true),
            Fact::LogSynced(job) => {
                for life in self.lives.values_mut().filter(|life| life.start.job == job) {
                    life.is_unsynced = false;
                }
            }
        }
        Ok(())
    }

    fn life(&mut self, attempt: AttemptId, change: impl FnOnce(&mut Life)) {
        if let Some(life) = self.lives.get_mut(&attempt) {
            change(life);
        }
    }
}
