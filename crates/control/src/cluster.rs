//! Operators' requests about queues and nodes, and how those look to a client.

use std::collections::BTreeSet;

use ganger_api::{self as api, Error};
use ganger_core::{
    Amounts, Applied, Dimension, NodeCommand, NodeState, NodeStatus, QueueError, QueueStatus, Time,
    UserStatus,
};
use ganger_spec::{Name, QueueSpec, closest};
use ganger_store::Store;

use crate::Controller;

/// In a record of the load.
const MOST_GPUS: usize = 64;

pub(crate) fn queue_refusal(error: QueueError) -> Error {
    if error.is_conflict() { Error::conflict(error) } else { Error::invalid(error) }
}

impl<S: Store> Controller<S> {
    /// Takes all or nothing. `admitted` stands for the request's services and templates.
    pub fn apply(
        &mut self,
        now: Time,
        request: api::Apply,
        admitted: crate::Admitted,
    ) -> Result<Vec<api::Applied>, Error> {
        self.check_lasting(&admitted, &request.queues)?;
        let stored = self.weigh_definitions(&request.definitions)?;
        let queues = self.apply_queues(now, request.queues)?;
        for definition in &request.definitions {
            self.writes
                .put(crate::keys::definition(&definition.kind, &definition.name), definition);
        }
        let lasting =
            admitted.all.into_iter().map(|it| self.apply_lasting(now, &admitted.owner, it));
        Ok([queues, stored, lasting.collect()].concat())
    }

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

    pub fn usage(&self, now: Time) -> Vec<api::Usage> {
        let describe = |UserStatus { queue, user, bill, holds, jobs, recent_share }| api::Usage {
            user,
            queue,
            live_jobs: jobs,
            holds: totals(&holds)
                .map(|(it, amount)| (it.to_string(), in_units(it, amount)))
                .collect(),
            recent_share,
            attempts: bill.attempts,
            cpu_seconds: bill.cpu_seconds,
            gpu_seconds: bill.gpu_seconds,
            memory_byte_seconds: bill.byte_seconds,
        };
        self.core.users(now).into_iter().map(describe).collect()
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

    pub fn nodes(&self) -> Vec<api::Node> {
        self.core.nodes().into_iter().map(node).collect()
    }

    pub fn load(&self, since: Time) -> api::Load {
        let (capacity, taken) = self.core.resources();
        let nodes = if capacity.get(&Dimension::Gpu) > 0 { self.core.nodes() } else { Vec::new() };
        let gpus = nodes.iter().flat_map(|node| {
            (0..node.gpus.len() as u16).map(|at| {
                let device = Dimension::Device(at);
                (format!("{}/{at}", node.name), in_units(&device, node.used.get(&device)))
            })
        });
        let (resources, gpus) = (resources(&capacity, &taken), gpus.take(MOST_GPUS).collect());
        api::Load { since: since.timestamp(), resources, gpus }
    }

    pub fn node(&self, name: &Name) -> Result<api::Node, Error> {
        named("node", name, self.core.nodes(), |node| &node.name).map(node)
    }

    pub fn node_command(
        &mut self,
        now: Time,
        name: &Name,
        command: NodeCommand,
    ) -> Result<(), Error> {
        if self.core.node_command(now, name, command) {
            return Ok(());
        }
        Err(no_such("node", name, self.core.nodes().iter().map(|node| &node.name)))
    }
}

fn named<T>(kind: &str, name: &Name, mut all: Vec<T>, of: fn(&T) -> &Name) -> Result<T, Error> {
    match all.iter().position(|one| of(one) == name) {
        Some(at) => Ok(all.swap_remove(at)),
        None => Err(no_such(kind, name, all.iter().map(of))),
    }
}

pub(crate) fn no_such<'a>(kind: &str, name: &Name, known: impl Iterator<Item = &'a Name>) -> Error {
    Error::not_found(match closest(name.as_str(), known.map(Name::as_str)) {
        Some(meant) => format!("there is no {kind} `{name}`; did you mean `{meant}`?"),
        None => format!("there is no {kind} `{name}`; `ganger {kind} ls` lists them"),
    })
}

fn queue(status: QueueStatus) -> api::Queue {
    let QueueStatus { spec, used, share, jobs, waiting_jobs } = status;
    api::Queue {
        name: spec.name.clone(),
        paused: spec.paused,
        closed: spec.closed,
        spec,
        used: totals(&used).map(|(it, amount)| (it.to_string(), in_units(it, amount))).collect(),
        share,
        jobs,
        waiting_jobs,
    }
}

fn node(status: NodeStatus) -> api::Node {
    api::Node {
        name: status.name,
        state: match status.state {
            NodeState::Ready => api::NodeState::Ready,
            NodeState::Unreachable => api::NodeState::Unreachable,
            NodeState::Lost => api::NodeState::Lost,
            NodeState::Quarantined => api::NodeState::Quarantined,
            NodeState::Cordoned => api::NodeState::Cordoned,
            NodeState::Draining => api::NodeState::Draining,
        },
        labels: status.labels,
        resources: resources(&status.capacity, &status.used),
        attempts: status.attempts as u64,
        gpus: status.gpus,
        busy_gpus: status.busy_gpus,
    }
}

/// Each resource that there is, with how much of it is reserved.
pub fn resources(capacity: &Amounts, used: &Amounts) -> Vec<api::Resource> {
    let resource = |(dimension, total): (&Dimension, u64)| api::Resource {
        name: dimension.to_string(),
        total: in_units(dimension, total),
        used: in_units(dimension, used.get(dimension)),
    };
    totals(capacity).map(resource).collect()
}

/// Without single devices, which are counted again in the total of GPUs.
fn totals(amounts: &Amounts) -> impl Iterator<Item = (&Dimension, u64)> {
    amounts.iter().filter(|(dimension, _)| !matches!(dimension, Dimension::Device(_)))
}

fn in_units(dimension: &Dimension, amount: u64) -> f64 {
    amount as f64 / if *dimension == Dimension::Memory { 1.0 } else { 1000.0 }
}
