//! Requests about queues and their users.

use std::collections::BTreeSet;

use ganger_api::{self as api, Error};
use ganger_core::{Applied, Time};
use ganger_spec::{Name, QueueSpec};
use ganger_store::Store;

use crate::{
    controller::Controller,
    error::{no_such, queue_refusal},
    view::cluster,
};

impl<S: Store> Controller<S> {
    /// Creates or changes all of the queues, or none.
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
        for queue in &queues {
            if let Some(problem) = queue.problems_of_job_limits().first() {
                return Err(Error::invalid(format!("queue `{}`: {problem}", queue.name)));
            }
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

    /// Removes a queue, and returns it as it was.
    pub fn remove_queue(&mut self, now: Time, name: &Name) -> Result<api::Queue, Error> {
        let last = self.queue(name)?;
        self.core.remove_queue(now, name).map_err(queue_refusal)?;
        Ok(last)
    }

    /// All queues, each before the queues within it.
    pub fn queues(&self) -> Vec<api::Queue> {
        self.core.queues().into_iter().map(cluster::queue).collect()
    }

    pub fn queue(&self, name: &Name) -> Result<api::Queue, Error> {
        let mut queues = self.core.queues();
        match queues.iter().position(|queue| queue.spec.name == *name) {
            Some(position) => Ok(cluster::queue(queues.swap_remove(position))),
            None => Err(no_such("queue", name, queues.iter().map(|queue| &queue.spec.name))),
        }
    }

    pub fn usage(&self, now: Time) -> Vec<api::Usage> {
        self.core.users(now).into_iter().map(cluster::usage).collect()
    }
}
