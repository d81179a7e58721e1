//! What the engine knows of one keeper.

use std::{
    fs::File,
    sync::{Arc, Weak},
};

use ganger_engine::{AllocationId, AttemptId, Plan, Quotas, Start};
use ganger_spec::{Bytes, JobId, TaskIx};
use rustc_hash::FxHashSet;

use crate::{
    gpu::Devices,
    pod::PeerTables,
    protocol::{Channel, Launch, Order, Template, Work},
};

/// The engine's connection to one keeper, and what it has given that keeper. A link stays until the
/// keeper is gone and all that it held is forgotten.
pub struct KeeperLink {
    pub phase: KeeperPhase,
    /// `None` once the connection has closed.
    pub channel: Option<Channel>,
    pub journal: Arc<File>,
    /// Whether an earlier server made the keeper, which may then be of another release.
    pub adopted: bool,
    /// Whether the keeper was asked to make its deleted socket again, and has not been seen to.
    pub owes_socket: bool,
    pub allocation: Option<AllocationId>,
    /// The attempts that the keeper has, and that are not yet forgotten.
    pub held: FxHashSet<AttemptId>,
    /// The template that the keeper was last sent.
    template: Option<SentTemplate>,
}

/// What the engine remembers of a template, in order to tell which starts it serves.
struct SentTemplate {
    job: JobId,
    /// A retry or an update may give the job another plan.
    plan: Weak<Plan>,
    task: TaskIx,
    memory_limit: Option<Bytes>,
    /// The names of the parameters of the replica that it was made for. The default variables in a
    /// template depend on them, and the items of `each` need not all have the same.
    parameter_names: Vec<String>,
    has_runner: bool,
}

impl SentTemplate {
    fn new(start: &Start, template: &Template) -> Self {
        Self {
            job: start.job,
            plan: Arc::downgrade(&start.plan),
            task: start.task,
            memory_limit: start.memory_limit(),
            parameter_names: parameter_names(start).map(String::from).collect(),
            has_runner: matches!(template.work, Work::Pod { .. }),
        }
    }

    fn serves(&self, start: &Start) -> bool {
        self.job == start.job
            && self.plan.as_ptr() == Arc::as_ptr(&start.plan)
            && self.task == start.task
            && self.memory_limit == start.memory_limit()
            && parameter_names(start).eq(&self.parameter_names)
    }
}

fn parameter_names(start: &Start) -> impl Iterator<Item = &str> {
    start.plan.task(start.task).parameters(start.index).into_iter().map(|(name, _)| name)
}

/// Where a keeper is in its life. It only moves down this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeeperPhase {
    /// The keeper has not yet said what it holds.
    Connecting,
    Serving,
    /// The keeper was told to exit, or its connection closed. Its processes may remain.
    Leaving,
    /// Only its journal remains, until all in it is forgotten.
    Gone,
}

impl KeeperLink {
    pub fn new(channel: Option<Channel>, journal: File, adopted: bool) -> Self {
        Self {
            phase: KeeperPhase::Connecting,
            channel,
            journal: journal.into(),
            adopted,
            owes_socket: false,
            allocation: None,
            held: FxHashSet::default(),
            template: None,
        }
    }

    /// Whether the keeper may hold attempts that the engine does not know of.
    pub fn may_hold_more(&self) -> bool {
        self.adopted && self.phase == KeeperPhase::Connecting
    }

    /// Whether the next engine must be able to find the keeper.
    pub fn needs_files(&self) -> bool {
        self.phase == KeeperPhase::Serving || !self.held.is_empty()
    }

    /// Queues an order. One for a keeper that has gone is dropped, since the cleanup after it ends
    /// all that it held.
    pub fn send(&mut self, order: &Order) {
        if let Some(channel) = &mut self.channel {
            channel.send(order);
        }
    }

    /// Queues a start, after a new template if the last one does not serve it.
    pub fn start(
        &mut self,
        start: &Start,
        gpus: &Devices,
        peer_tables: &mut PeerTables,
        quotas: &Quotas,
    ) {
        let sent = match self.template.take() {
            Some(sent) if sent.serves(start) => sent,
            _ => {
                let template = Template::of(start, &peer_tables.of(start), quotas);
                let sent = SentTemplate::new(start, &template);
                self.send(&Order::Template(template.into()));
                sent
            }
        };
        self.send(&Order::Start(Launch::of(start, gpus, sent.has_runner)));
        self.template = Some(sent);
        self.held.insert(start.attempt);
    }

    pub fn retire(&mut self) {
        self.send(&Order::Retire);
        self.phase = KeeperPhase::Leaving;
    }

    pub fn flush(&mut self) {
        if let Some(channel) = &mut self.channel {
            channel.flush();
        }
    }
}
