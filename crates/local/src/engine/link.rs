//! What the engine knows of one keeper.

use std::{fs::File, sync::Arc};

use ganger_engine::{AllocationId, AttemptId, Quotas, Start};
use ganger_spec::{JobId, TaskIx};
use rustc_hash::FxHashSet;

use crate::{
    gpu::Devices,
    pod::PeerTables,
    protocol::{Channel, Launch, Order, Template, Work},
};

pub struct KeeperLink {
    pub phase: KeeperPhase,
    /// `None` once the connection has closed.
    pub channel: Option<Channel>,
    pub journal: Arc<File>,
    /// An earlier server made it.
    pub adopted: bool,
    /// It was asked to make its deleted socket again, and has not been seen to.
    pub owes_socket: bool,
    pub allocation: Option<AllocationId>,
    pub held: FxHashSet<AttemptId>,
    template: Option<(JobId, TaskIx)>,
    /// Whether that template is for a runner.
    has_runner: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeeperPhase {
    /// It has not yet said what it holds.
    Connecting,
    Serving,
    /// It was told to exit, or its connection closed. Its processes may remain.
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
            has_runner: false,
        }
    }

    /// Whether it may hold attempts that the engine does not know of.
    pub fn may_hold_more(&self) -> bool {
        self.adopted && self.phase == KeeperPhase::Connecting
    }

    /// Whether the next engine must be able to find it.
    pub fn needs_files(&self) -> bool {
        self.phase == KeeperPhase::Serving || !self.held.is_empty()
    }

    /// An order to a keeper that has gone needs no answer: the inquest settles all it held.
    pub fn send(&mut self, order: &Order) {
        if let Some(channel) = &mut self.channel {
            channel.send(order);
        }
    }

    pub fn start(
        &mut self,
        start: &Start,
        gpus: &Devices,
        peer_tables: &mut PeerTables,
        quotas: &Quotas,
    ) {
        let key = (start.job, start.task);
        if self.template.replace(key) != Some(key) {
            let template = Template::of(start, &peer_tables.of(start), quotas);
            self.has_runner = matches!(template.work, Work::Pod { .. });
            self.send(&Order::Template(template.into()));
        }
        self.send(&Order::Start(Launch::of(start, gpus, self.has_runner)));
        self.held.insert(start.attempt);
    }

    pub fn retire(&mut self) {
        self.send(&Order::Retire);
        self.phase = KeeperPhase::Leaving;
    }

    pub fn flush(&mut self) {
        self.channel.iter_mut().for_each(Channel::flush);
    }
}
