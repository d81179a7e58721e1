//! Nodes and processes that exist only as data. This engine keeps the contract and no more: it
//! starts whatever it is told to, wherever, so a wrong decision becomes a visible fact.

mod budget;
mod items;
mod logs;
mod nodes;
mod orchestrator;
mod remains;

use std::collections::{BTreeMap, BTreeSet};

use ganger_core::{
    AllocationId, AttemptId, Effect, Ending, Exit, NODE_LOST_AFTER, Obstacle, ObstacleKind, Report,
    Start, Time, Unplaced,
};
use ganger_spec::{JobId, Name, Span};

pub use self::{
    budget::{BUDGET_LABEL, Budget},
    nodes::{Node, plain_node},
    orchestrator::{ADDED_CPU, ROAMS, real_cpu},
};
use self::{items::Items, logs::Logs};

/// How long after SIGKILL a process is reported as stuck.
const STUCK_AFTER: Span = Span::secs(10);

/// Each attempt listens on a port of its own.
pub fn address_of(attempt: AttemptId) -> std::net::SocketAddr {
    ([10, 0, 0, 1], attempt.0 as u16).into()
}

/// What a process will do.
#[derive(Debug, Clone)]
pub struct Behaviour {
    /// Whether an orchestrator turns it down, if its node is a shared one.
    pub refused: Option<Refusal>,
    /// How long it runs; `None` if until it is stopped.
    pub runs_for: Option<Span>,
    pub exit: Exit,
    pub ready_after: Option<Span>,
    /// How long it takes to obey a stop signal; `None` if it ignores it.
    pub obeys_after: Option<Span>,
    pub killable: bool,
    pub writes_output: bool,
}

/// Why an orchestrator turns a start down.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    ThisNode,
    AnyNode,
}

/// Why the controller may be right to think wrongly of an attempt: the promises' stated limits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The attempt would not stop, or seemed not to because the clock jumped.
    Abandoned,
    /// Its node lost power, or was out of reach past the deadline.
    NodeSilent,
}

/// What really happens, for the observer.
#[derive(Debug, Clone)]
pub enum Fact {
    Began(Start, Option<Excuse>),
    /// An orchestrator has given the attempt its node.
    Bound(Start),
    Ready(AttemptId),
    Gone {
        attempt: AttemptId,
        exit: Exit,
        stopped: bool,
    },
    Excused(AttemptId, Excuse),
    Wrote(AttemptId),
    LogSynced(JobId),
}

/// An attempt that the engine remembers.
pub struct Held {
    pub start: Start,
    pub phase: Phase,
    pub excuse: Option<Excuse>,
    pub stop_ordered: bool,
    /// An orchestrator has given it the node that its start now names.
    pub is_bound: bool,
}

/// How far an attempt has come.
pub enum Phase {
    Queued,
    /// Its turn has come during a shortage.
    HeldUp,
    /// It requests more than is reserved for it.
    Oversized,
    /// It is bound, and waits for the rest of its gang.
    AwaitsGang(Behaviour),
    Running(Process),
    Ended(Ending),
    Withdrawn,
    /// Its orchestrator turned it down.
    Refused(Refusal),
    /// Its node has rebooted, and knows nothing of it.
    Erased,
}

/// An attempt that runs. Its times are by the true clock, except for the `started` that it reports.
pub struct Process {
    behaviour: Behaviour,
    started: Time,
    ready: bool,
    ready_at: Option<Time>,
    ends_at: Option<Time>,
    kill_at: Option<Time>,
    stuck: bool,
}

impl Phase {
    /// Whether the attempt has not begun, and still may.
    fn is_waiting(&self) -> bool {
        matches!(self, Self::Queued | Self::HeldUp | Self::Oversized | Self::AwaitsGang(_))
    }

    pub fn is_live(&self) -> bool {
        self.is_waiting() || matches!(self, Self::Running(_))
    }
}

impl Held {
    fn next_event(&self) -> Option<Time> {
        match &self.phase {
            Phase::Running(process) => process.next_event(),
            _ => None,
        }
    }
}

impl Process {
    fn next_event(&self) -> Option<Time> {
        let kill_at = match self.kill_at {
            _ if self.stuck => None,
            Some(at) if !self.behaviour.killable => Some(at + STUCK_AFTER),
            at => at,
        };
        [self.ready_at, self.ends_at, kill_at].into_iter().flatten().min()
    }
}

/// The fake engine, with the true clock. What really happens gathers in `facts`, and what the
/// controller is to be told in `reports`.
pub struct Engine {
    /// How the system's clock is set.
    pub date_skew: ganger_core::Skew,
    pub now: Time,
    /// How far the machines' clocks are ahead of the true one.
    pub skew_micros: i64,
    pub nodes: BTreeMap<Name, Node>,
    pub held: BTreeMap<AttemptId, Held>,
    /// Attempts that it was told to stop and had never heard of.
    never_started: BTreeSet<AttemptId>,
    /// Nothing starts, except on the nodes of an orchestrator.
    has_shortage: bool,
    /// It says that it can add nodes, though it adds none by itself.
    can_add_nodes: bool,
    /// The work for which it has been asked to add them.
    pub unplaced: Vec<Unplaced>,
    /// The attempts that ended by themselves and were forgotten, whose pods a cluster would keep.
    pub kept: Vec<(Start, Ending)>,
    pub logs: Logs,
    pub items: Items,
    pub budget: Budget,
    pub facts: Vec<Fact>,
    pub reports: Vec<Report>,
    behaviour: Box<dyn FnMut(&Start) -> Behaviour>,
}

impl Engine {
    pub fn new(now: Time, behaviour: impl FnMut(&Start) -> Behaviour + 'static) -> Self {
        Self {
            now,
            skew_micros: 0,
            date_skew: ganger_core::Skew::default(),
            nodes: BTreeMap::new(),
            held: BTreeMap::new(),
            never_started: BTreeSet::new(),
            has_shortage: false,
            can_add_nodes: false,
            unplaced: Vec::new(),
            kept: Vec::new(),
            logs: Logs::default(),
            items: Items::default(),
            budget: Budget::default(),
            facts: Vec::new(),
            reports: Vec::new(),
            behaviour: Box::new(behaviour),
        }
    }

    /// What the controller's clock shows.
    pub fn clock(&self) -> Time {
        Time(self.now.0.saturating_add_signed(self.skew_micros))
    }

    fn is_reachable(&self, node: &Name) -> bool {
        self.nodes[node].cut_off_since.is_none()
    }

    fn select(&self, which: impl Fn(&Held) -> bool) -> Vec<AttemptId> {
        self.held.iter().filter(|(_, held)| which(held)).map(|(id, _)| *id).collect()
    }

    pub fn apply(&mut self, effect: Effect) {
        let (id, stop) = match effect {
            Effect::Start(start) => return self.enqueue(start),
            Effect::AskEviction(request) => return self.answer_eviction(request),
            Effect::Resync => return self.resync(),
            Effect::Resized { .. } => return,
            Effect::AskForNodes(unplaced) => return self.unplaced = unplaced,
            Effect::Release { job, run } => {
                self.unplaced.retain(|unplaced| unplaced.like.job != job);
                return self.reports.push(Report::Released { job, run });
            }
            Effect::SyncLog { job, run } => return self.sync_log(job, run),
            Effect::ReadItems(request) => return self.read_items(request.attempt),
            Effect::Forget(id) => {
                self.items.asked.remove(&id);
                self.never_started.remove(&id);
                let hears = |held: &Held| {
                    matches!(held.phase, Phase::Erased) || self.is_reachable(&held.start.node)
                };
                if self.held.get(&id).is_some_and(hears) {
                    let Held { start, phase, .. } = self.held.remove(&id).expect("just seen");
                    assert!(!phase.is_live(), "{id:?} was forgotten alive");
                    if let Phase::Ended(ending @ Ending { stopped: false, .. }) = phase {
                        self.kept.push((start, ending));
                    }
                }
                return;
            }
            Effect::Stop(id, stop) => (id, Some(stop)),
            Effect::Withdraw(id) => (id, None),
        };
        let now = self.now;
        let Some(held) = self.held.get_mut(&id) else {
            self.never_started.insert(id);
            return self.reports.push(Report::Withdrawn(id));
        };
        held.stop_ordered |= stop.is_some();
        match (&mut held.phase, stop) {
            _ if self.nodes[&held.start.node].cut_off_since.is_some() => {}
            (phase, _) if phase.is_waiting() => {
                held.phase = Phase::Withdrawn;
                let allocation = held.start.allocation;
                self.report(id);
                self.run_allocation(allocation);
            }
            (Phase::Running(process), Some(stop)) => {
                if process.kill_at.is_none() {
                    let obeys_at = process.behaviour.obeys_after.map(|delay| now + delay);
                    let ends_at = process.ends_at.into_iter().chain(obeys_at).min();
                    process.ends_at = if process.behaviour.killable { ends_at } else { None };
                }
                process.kill_at = process.kill_at.into_iter().chain([now + stop.grace]).min();
            }
            _ => {}
        }
    }

    fn enqueue(&mut self, start: Start) {
        let is_current = self.nodes[&start.node].info.incarnation == start.incarnation;
        if !is_current || !self.is_reachable(&start.node) {
            return;
        }
        let Start { attempt: id, allocation, .. } = start;
        if self.held.contains_key(&id) {
            return self.take_new_terms(start);
        }
        let phase = Phase::Queued;
        self.held
            .insert(id, Held { start, phase, excuse: None, stop_ordered: false, is_bound: false });
        self.run_allocation(allocation);
    }

    fn begin(&mut self, id: AttemptId, behaviour: Behaviour) {
        let now = self.now;
        let started = self.clock();
        let held = self.held.get_mut(&id).expect("a known attempt");
        held.phase = Phase::Running(Process {
            started,
            ready: false,
            ready_at: behaviour.ready_after.map(|after| now + after),
            ends_at: behaviour.runs_for.map(|length| now + length),
            kill_at: None,
            stuck: false,
            behaviour,
        });
        self.facts.push(Fact::Began(held.start.clone(), held.excuse));
    }

    /// Moves each of the allocation's attempts on, as far as the ones before it allow.
    fn run_allocation(&mut self, allocation: AllocationId) {
        let mut is_busy = false;
        let mut is_spoilt = false;
        for id in self.select(|held| held.start.allocation == allocation) {
            let held = self.held.get_mut(&id).expect("just selected");
            let is_local = self.nodes[&held.start.node].info.shared.is_none();
            match &held.phase {
                Phase::Queued if is_spoilt => held.phase = Phase::Withdrawn,
                Phase::Queued if !is_busy && self.has_shortage && is_local => {
                    held.phase = Phase::HeldUp;
                    is_busy = true;
                }
                Phase::Queued if !is_busy && is_local => {
                    let behaviour = (self.behaviour)(&held.start);
                    self.begin(id, behaviour);
                    is_busy = true;
                }
                Phase::Queued if !is_busy => self.orchestrate(id),
                other => {
                    is_busy |= other.is_live();
                    is_spoilt |= match other {
                        Phase::Ended(ending) => ending.stopped || ending.exit != Exit::Code(0),
                        other => matches!(other, Phase::Withdrawn),
                    };
                    continue;
                }
            }
            self.report(id);
        }
    }

    fn report(&mut self, attempt: AttemptId) {
        let held = &self.held[&attempt];
        match &held.phase {
            _ if !self.is_reachable(&held.start.node) => {}
            Phase::Running(Process { stuck: true, .. }) => {
                self.reports.push(Report::Stuck { attempt, processes: "pid 1".into() });
            }
            // A program that is missing is never seen running.
            Phase::Running(process)
                if matches!(process.behaviour.exit, Exit::CouldNotStart { .. }) => {}
            Phase::Running(Process { started, ready, .. }) => {
                self.reports.push(Report::Running {
                    attempt,
                    started: *started,
                    ready: *ready,
                    log_from: 0,
                    address: held.start.plan.submission.origin.map(|_| address_of(attempt)),
                });
            }
            Phase::Ended(ending) => self.reports.push(Report::Ended(attempt, ending.clone())),
            Phase::Withdrawn => self.reports.push(Report::Withdrawn(attempt)),
            Phase::Refused(refusal) => {
                let by_node = *refusal == Refusal::ThisNode;
                let obstacle = Obstacle {
                    kind: ObstacleKind::NotPlaced,
                    message: "it was turned down".into(),
                };
                self.reports.push(Report::Refused { attempt, obstacle, by_node });
            }
            Phase::HeldUp => {
                let message = "waiting for a free process".into();
                let obstacle = Obstacle { kind: ObstacleKind::NoProcess, message };
                self.reports.push(Report::HeldUp(attempt, obstacle));
            }
            Phase::Oversized => self.report_size(attempt),
            Phase::Queued | Phase::AwaitsGang(_) | Phase::Erased => {}
        }
    }

    /// The machines run out of something that every start needs.
    pub fn begin_shortage(&mut self) {
        self.has_shortage = true;
    }

    pub fn end_shortage(&mut self) {
        self.has_shortage = false;
        for id in self.select(|held| matches!(held.phase, Phase::HeldUp)) {
            let held = self.held.get_mut(&id).expect("just selected");
            held.phase = Phase::Queued;
            let allocation = held.start.allocation;
            self.run_allocation(allocation);
        }
    }

    pub fn repeat_reports(&mut self) {
        self.reports.extend(self.never_started.iter().copied().map(Report::Withdrawn));
        self.reports.extend(self.logs.answers.iter().cloned());
        for id in self.items.asked.clone() {
            self.read_items(id);
        }
        for id in self.select(|_| true) {
            self.report(id);
        }
    }

    fn resync(&mut self) {
        self.repeat_bindings();
        self.repeat_reports();
        self.reports.extend(self.nodes.iter().map(|(name, node)| match node.cut_off_since {
            None => Report::Node(node.info.clone()),
            Some(_) => Report::NodeUnreachable(name.clone()),
        }));
    }

    pub fn running(&self) -> impl Iterator<Item = (AttemptId, &Start)> {
        let running = self.held.iter().filter(|(_, held)| matches!(held.phase, Phase::Running(_)));
        running.map(|(id, held)| (*id, &held.start))
    }

    /// The attempts that run, except those that the promises excuse.
    pub fn unexcused(&self) -> impl Iterator<Item = (AttemptId, &Start)> {
        self.running().filter(|(id, _)| self.held[id].excuse.is_none())
    }

    pub fn next_event(&self) -> Option<Time> {
        self.held.values().filter_map(Held::next_event).min()
    }

    pub fn advance_to(&mut self, time: Time) {
        while let Some(next) = self.next_event().filter(|next| *next <= time) {
            self.pass_time(next);
            let is_due = |held: &Held| held.next_event() == Some(next);
            let id = self.select(is_due)[0];
            let Some(Held { phase: Phase::Running(process), .. }) = self.held.get_mut(&id) else {
                continue;
            };
            if process.ready_at == Some(next) {
                self.become_ready(id);
            } else if process.ends_at == Some(next) {
                let exit = process.behaviour.exit.clone();
                self.end(id, exit);
            } else if process.behaviour.killable {
                self.end(id, Exit::Signal(9));
            } else {
                process.stuck = true;
                self.excuse(id, Excuse::Abandoned);
                self.report(id);
            }
        }
        self.pass_time(time);
    }

    fn pass_time(&mut self, time: Time) {
        self.now = self.now.max(time);
        let has_fallen_silent = |node: &Node| {
            node.cut_off_since.is_some_and(|since| self.now.since(since) >= NODE_LOST_AFTER)
        };
        let silent = self.nodes.values().filter(|node| has_fallen_silent(node));
        let silent: BTreeSet<_> = silent.map(|node| &node.info.name).collect();
        let is_silent = |held: &Held| silent.contains(&held.start.node);
        for id in self.select(is_silent) {
            self.excuse(id, Excuse::NodeSilent);
        }
    }

    fn excuse(&mut self, id: AttemptId, excuse: Excuse) {
        if let Some(held) = self.held.get_mut(&id).filter(|held| held.excuse < Some(excuse)) {
            held.excuse = Some(excuse);
            self.facts.push(Fact::Excused(id, excuse));
        }
    }

    pub fn become_ready(&mut self, id: AttemptId) {
        if let Some(Held { phase: Phase::Running(process), .. }) = self.held.get_mut(&id) {
            process.ready = true;
            process.ready_at = None;
            self.facts.push(Fact::Ready(id));
            self.report(id);
        }
    }

    pub fn make_unkillable(&mut self, id: AttemptId) {
        if let Some(Held { phase: Phase::Running(process), .. }) = self.held.get_mut(&id) {
            process.behaviour.killable = false;
        }
    }

    pub fn end(&mut self, attempt: AttemptId, exit: Exit) {
        let ended = self.clock();
        let held = self.held.get_mut(&attempt).expect("a known attempt");
        let Phase::Running(Process { started, ready, kill_at, ref behaviour, .. }) = held.phase
        else {
            return;
        };
        let log = [0, u64::from(behaviour.writes_output)];
        if behaviour.writes_output {
            self.logs.unsynced.insert(held.start.job);
            self.facts.push(Fact::Wrote(attempt));
        }
        let stopped = kill_at.is_some();
        let allocation = held.start.allocation;
        self.facts.push(Fact::Gone { attempt, exit: exit.clone(), stopped });
        held.phase =
            Phase::Ended(Ending { stopped, ready, log, ..Ending::bare(started, ended, exit) });
        self.report(attempt);
        self.run_allocation(allocation);
    }

    /// The process is gone, and so is all that says it began.
    pub fn erase(&mut self, attempt: AttemptId) {
        let told = self.reports.len();
        self.end(attempt, Exit::Lost("it was erased".into()));
        self.reports.drain(told..=told);
        self.held.entry(attempt).and_modify(|held| held.phase = Phase::Withdrawn);
        self.report(attempt);
    }

    /// A jump forward brings every deadline with it.
    pub fn jump_clock(&mut self, micros: i64) {
        self.skew_micros += micros;
        if micros <= 0 {
            return;
        }
        for id in self.select(|_| true) {
            let held = &self.held[&id];
            if !self.is_reachable(&held.start.node) {
                self.excuse(id, Excuse::NodeSilent);
            } else if held.stop_ordered {
                self.excuse(id, Excuse::Abandoned);
            }
        }
    }
}
