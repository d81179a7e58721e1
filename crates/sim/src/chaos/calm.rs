//! The second part of a run: the faults stop, and everything has to end.

use ganger_core::{Command, Exit, Footprint, NodeCommand, NodeState};
use ganger_spec::{JobSpec, Span};
use ganger_store::{Order, Read};

use super::{Chaos, Rates};
use crate::{
    failure::{Check, require},
    rig::Request,
};

/// A time longer than any job here can take, with every clock jump against it.
const BOUND: Span = Span::secs(2 * 86_400);

impl Chaos {
    pub(super) fn calm(&mut self) -> Check {
        self.note(|_| Some("the faults stop".into()));
        self.rates = Rates::default();
        self.rig.engine.wake_disk(Ok(()));
        self.rig.engine.end_shortage();
        let cut_off = self.rig.engine.nodes.iter().filter(|(_, node)| node.cut_off_since.is_some());
        let mut dead = Vec::new();
        for name in cut_off.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            if self.strikes(50, "node stayed dead") {
                self.rig.engine.cut_power(&name);
                dead.push(name);
            } else {
                self.rig.engine.reconnect(&name);
            }
        }
        self.run_for(BOUND)?;
        self.reopen()?;
        self.look()?;
        let waiting = self.live_jobs();
        for job in &waiting {
            self.observer.check_waiting(job, &self.rig.engine)?;
            self.tally
                .count("left waiting, with a confirmed reason", crate::rig::state_name(job.state));
        }

        // Every operation ends, even with nodes dead and processes that will not die.
        let cancel = Command::Cancel { part: None, force: false };
        self.requests.extend(waiting.iter().map(|job| Request::Command(job.id, cancel)));
        self.run_for(BOUND)?;
        if let Some(job) = self.live_jobs().first() {
            return Err(format!("the cancel of job {} never ended", job.id));
        }

        let stuck: Vec<_> = self.rig.engine.running().map(|(attempt, _)| attempt).collect();
        for attempt in stuck {
            self.rig.engine.end(attempt, Exit::Signal(9));
        }
        for name in &dead {
            self.rig.engine.reconnect(name);
        }
        self.run_for(JobSpec::DEFAULT_TTL + BOUND)?;
        self.check_nothing_is_left()
    }

    /// Every drain has ended by now. Undoes what operators and outsiders have closed off.
    fn reopen(&mut self) -> Check {
        for node in self.rig.controller().core().nodes() {
            if node.state == NodeState::Draining {
                return Err(format!("the drain of {} never ended", node.name));
            }
            self.requests.push(Request::Node(node.name.clone(), NodeCommand::Uncordon));
            if !self.rig.engine.nodes[&node.name].info.busy_gpus.is_empty() {
                self.rig.engine.toggle_outside_use(&node.name);
            }
        }
        self.requests.push(Request::Queues(self.observer.queues.clone()));
        self.run_for(BOUND)
    }

    fn run_for(&mut self, span: Span) -> Check {
        self.run_until(self.rig.engine.now + span)
    }

    fn live_jobs(&self) -> Vec<ganger_api::Job> {
        let seen = self.observer.jobs.values().filter_map(|job| job.seen.clone());
        seen.filter(|job| !job.state.is_final()).collect()
    }

    fn check_nothing_is_left(&mut self) -> Check {
        let core = self.rig.controller().core();
        let footprint = core.footprint();
        let (_, taken) = core.resources();
        let is_charged = core
            .queues()
            .iter()
            .any(|queue| queue.jobs + queue.waiting_jobs > 0 || !queue.used.is_empty());
        let mut stored = self
            .rig
            .store
            .scan(&[0], &[u8::MAX], Order::Ascending, usize::MAX)
            .expect("a sound store");
        // The schema, counters, learned durations, cordons, queues and users' usage outlast jobs.
        stored.retain(|(key, _)| !b"#BIbchmq".contains(&key[0]));
        let held = self.rig.engine.held.values();
        let remembered =
            held.filter(|held| !matches!(held.phase, crate::engine::Phase::Erased)).count();
        require!(footprint == Footprint::default(), "the core still holds {footprint:?}");
        require!(taken.is_empty(), "room is still taken: {taken:?}");
        require!(self.next_event().is_none(), "an idle controller still wakes");
        require!(!is_charged, "a queue is still charged");
        require!(stored.is_empty(), "expiry left {} in the store", stored[0].0.escape_ascii());
        require!(remembered == 0, "the engine was never told to forget an attempt");
        Ok(())
    }
}
