//! Who gets room, where and when.
//!
//! - What it is told: `demand`, `leases`, `nodes` and `queue_rules`.
//! - What it keeps: the `cluster`, and the `queues`, each with its `wait_queue` and its `users`.
//!   Queues and users go by their `ids`.
//! - How it decides: a `pass` gives out `turns`, lays each `request` out on the nodes (`layout`),
//!   makes a `reservation` for the first that does not fit, and looks for an `eviction` where that
//!   is allowed. It leaves out the waiters that could change nothing (`pruning`), and leaves an
//!   `agenda` for the next pass.
//! - On shared nodes: what it knows of the `orchestrator`, and who is `unplaced` for want of nodes.

mod agenda;
mod capacity_index;
mod cluster;
mod demand;
mod eviction;
mod ids;
mod invariants;
mod layout;
mod leases;
mod nodes;
mod orchestrator;
mod order_delay;
mod pass;
mod pruning;
mod queue_rules;
mod queues;
mod request;
mod reservation;
mod summary_tree;
#[cfg(test)]
mod tests;
mod turns;
mod unplaced;
mod users;
mod wait_queue;
mod warm_nodes;
mod why;

use std::collections::BTreeSet;

use ganger_spec::JobId;
use rustc_hash::FxHashMap;

use self::{
    agenda::Agenda, demand::Account, queues::Queues, request::Requests, users::UsageLedger,
};
pub use self::{
    cluster::NODE_LOST_AFTER,
    nodes::{NodeCommand, NodeState, NodeStatus},
    queue_rules::{Applied, QueueError, QueueStatus},
    users::UserStatus,
    why::QueuePosition,
};
pub(crate) use self::{
    cluster::{Cluster, Resize},
    demand::{Demand, Held, Length, Stage, Terms, Waiting, Want},
    eviction::Unit,
    layout::Layout,
    leases::{Lease, Occupancy, Work},
    pass::{Decision, PassEnd},
    request::{Capacity, Portion, Request},
    unplaced::Headroom,
    wait_queue::{Purpose, Ticket, Urgency},
};
use crate::{AllocationId, Amounts};

/// The nodes, the queues and all that waits in them.
///
/// The scheduler is told three things, and is never asked to look them up:
///
/// - what each job wants, by [`set_demand`](Self::set_demand), whenever that grows or shrinks;
/// - which room is in use, by [`occupy`](Self::occupy), [`set_occupancy`](Self::set_occupancy) and
///   [`release`](Self::release);
/// - what becomes of nodes and queues.
///
/// It answers with [`Decision`]s, one at a time, between [`begin_pass`](Self::begin_pass) and
/// [`end_pass`](Self::end_pass). A decision changes nothing by itself. The caller carries it out
/// and tells the scheduler what came of it before asking for the next, so each is made on the true
/// state.
///
/// To the scheduler a job is an id with an account, and a task is a label on a ticket. It knows
/// nothing of retries, verdicts or dependencies.
#[derive(Debug, Default)]
pub(crate) struct Scheduler {
    cluster: Cluster,
    queues: Queues,
    usage: UsageLedger,
    accounts: FxHashMap<JobId, Box<Account>>,
    /// The jobs that have room set aside.
    holders: BTreeSet<JobId>,
    leases: FxHashMap<AllocationId, Box<Lease>>,
    requests: Requests,
    /// The size of the cluster against which tickets are measured. On a large cluster it lags a
    /// little, so that one node's coming or going does not renew them all.
    scale: Amounts,
    agenda: Agenda,
    guards: eviction::Guards,
}

impl Scheduler {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// How many entries it holds for jobs. With no job there are none.
    pub fn index_entries(&self) -> usize {
        self.accounts.len() + self.holders.len() + self.queues.tickets()
    }
}
