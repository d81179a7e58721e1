//! Requests about queues, and how queues and their users look to a client.

use std::collections::BTreeSet;

use ganger_api::{self as api, Error};
use ganger_core::{Applied, QueueError, QueueStatus, Time, UserStatus};
use ganger_spec::{Name, QueueSpec};
use ganger_store::Store;

use crate::{Controller, amounts::by_resource, lookup::named};

pub(crate) fn queue_refusal(error: QueueError) -> Error {
    if error.is_conflict() { Error::conflict(error) } else { Error::invalid(error) }
}

impl<S: Store> Controller<S> {
    pub fn apply_queues(
        &mut self,
        now: Time,
        queues: Vec<QueueSpec>,
    ) -> Result<Vec<api::Applied>, Error> {
        let names: Vec<_> = queues.iter().map(|queue| queue.name.clone()).collect();
        let mut seen = BTreeSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::invalid(format!("the queue `{name}` is given twice")));
        }
        let outcomes = self.core.apply_queues(now, queues).map_err(queue_refusal)?;
        let applied = names.into_iter().zip(outcomes).map(|(name, outcome)| api::Applied {
            kind: api::AppliedKind::Queue,
            id: None,
            operation: None,
            name,
            outcome: match outcome {
                Applied::Created => api::ApplyOutcome::Created,
                Applied::Changed => api::ApplyOutcome::Changed,
                Applied::Unchanged => api::ApplyOutcome::Unchanged,
            },
        });
        Ok(applied.collect())
    }

    pub fn edit_queue(
        &mut self,
        now: Time,
        name: &Name,
        edit: impl FnOnce(&mut QueueSpec),
    ) -> Result<(), Error> {
        let mut spec = self.queue(name)?.spec;
        edit(&mut spec);
        self.apply_queues(now, vec![spec]).map(drop)
    }

    /// Returns the queue as it was.
    pub fn remove_queue(&mut self, now: Time, name: &Name) -> Result<api::Queue, Error> {
        let last = self.queue(name)?;
        self.core.remove_queue(now, name).map_err(queue_refusal)?;
        Ok(last)
    }

    /// Parents come before their children.
    pub fn queues(&self) -> Vec<api::Queue> {
        self.core.queues().into_iter().map(queue).collect()
    }

    pub fn queue(&self, name: &Name) -> Result<api::Queue, Error> {
        named("queue", name, self.core.queues(), |queue| &queue.spec.name).map(queue)
    }

    pub fn usage(&self, now: Time) -> Vec<api::Usage> {
        let describe = |UserStatus { queue, user, bill, holds, jobs, recent_share }| api::Usage {
            user,
            queue,
            live_jobs: jobs,
            holds: by_resource(&holds),
            recent_share,
            attempts: bill.attempts,
            cpu_seconds: bill.cpu_seconds,
            gpu_seconds: bill.gpu_seconds,
            memory_byte_seconds: bill.byte_seconds,
        };
        self.core.users(now).into_iter().map(describe).collect()
    }
}

fn queue(status: QueueStatus) -> api::Queue {
    let QueueStatus { spec, used, share, jobs, waiting_jobs } = status;
    api::Queue {
        name: spec.name.clone(),
        paused: spec.paused,
        closed: spec.closed,
        spec,
        used: by_resource(&used),
        share,
        jobs,
        waiting_jobs,
    }
}
