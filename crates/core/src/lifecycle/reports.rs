//! What the engine says, and what its silence means.

use ganger_spec::{Name, Span};

use crate::{
    Allocation, AllocationId, Attempt, AttemptId, Core, Effect, Ending, Exit, Fault, NodeInfo,
    Report, Stop, Time, Usage,
    allocation::{Recall, WriteOff},
    timers::Owner,
};

impl Core {
    /// A report about an attempt that the core no longer waits for changes no job.
    pub fn report(&mut self, now: Time, report: Report) {
        self.now = now;
        match report {
            Report::Node(info) => self.node_reached(info),
            Report::NodeUnreachable(node) => {
                self.cluster.cut_off(&node, now);
                self.stop_watching(&node);
            }
            Report::NodeRemoved(node) => {
                self.report(now, Report::NodeUnreachable(node.clone()));
                if self.cluster.remove_if_unused(&node, now) {
                    self.timers.set(Owner::Node(node), None);
                }
            }
            Report::Blind => {
                self.cluster.go_blind(now).iter().for_each(|node| self.stop_watching(node))
            }
            Report::HeldUp(attempt, obstacle) => self.held_up(attempt, obstacle),
            Report::Refused { attempt, obstacle, by_node } => {
                self.refused(attempt, obstacle, by_node)
            }
            Report::Released { job, run } => self.released(job, run),
            Report::LogSynced { job, run, outcome } => self.log_synced(job, run, outcome),
            Report::Running { attempt, started, ready, log_from, address } => {
                self.running(attempt, started.min(now), ready, log_from, address);
            }
            Report::Stuck { attempt, processes } => self.abandon(attempt, processes),
            Report::Ended(attempt, ending) => {
                let lost_on =
                    self.live_attempt(attempt).filter(|_| matches!(ending.exit, Exit::Lost(_)));
                if let Some(node) = lost_on.map(|(allocation, _)| allocation.spot.node.clone()) {
                    self.note_node_fault(&node);
                }
                let job =
                    self.live_attempt(attempt).map(|(allocation, _)| &self.jobs[&allocation.job]);
                let is_steered = job.is_some_and(|job| !job.plan.rules.is_empty());
                self.gone(attempt, Some(ending));
                // This end may decide the job, and the next report must find it decided.
                if is_steered {
                    self.settle();
                }
            }
            Report::Withdrawn(id) => match self.live_attempt(id) {
                // It was seen to run, so it must not pass for one that never did.
                Some((_, attempt)) if attempt.started.is_some() => {
                    let exit = Exit::Lost("no trace of it was left".into());
                    self.report(now, Report::Ended(id, self.unknown_ending(attempt, exit)));
                }
                _ => self.gone(id, None),
            },
        }
    }

    fn stop_watching(&mut self, node: &Name) {
        for allocation in self.cluster.allocations_on(node) {
            self.timers.set(Owner::Allocation(allocation), None);
        }
        self.time_node(node);
    }

    /// For a late report, or an attempt whose record a repair of the store could not save.
    pub(super) fn disown(&mut self, id: AttemptId) {
        if !self.attempts.contains_key(&id) {
            let stop =
                Stop { signal: <_>::default(), scope: <_>::default(), grace: Span::secs(10) };
            self.output.effects.push(Effect::Stop(id, stop));
        }
    }

    pub(super) fn live_attempt(&self, id: AttemptId) -> Option<(&Allocation, &Attempt)> {
        let allocation = &self.allocations[self.attempts.get(&id)?];
        Some((allocation, allocation.live().find(|attempt| attempt.id == id)?))
    }

    fn running(
        &mut self,
        id: AttemptId,
        started: Time,
        ready: bool,
        log_from: u64,
        address: Option<std::net::SocketAddr>,
    ) {
        let Some((allocation, attempt)) = self.live_attempt(id) else { return self.disown(id) };
        let spec = self.jobs[&allocation.job].plan.task(allocation.task);
        let ready = ready || !(spec.has_probe() || spec.is_pod());
        let tells_address = address.is_some() && attempt.address.is_none();
        if attempt.started.is_some() && (attempt.ready || !ready) && !tells_address {
            return;
        }
        let (allocation, job, task, index) =
            (allocation.id, allocation.job, allocation.task, attempt.index);
        let (is_news, now, before) = (attempt.started.is_none(), self.now, attempt.clone());
        let job = self.job_mut(job);
        if is_news && job.plan.team() == Some(task) {
            job.expect_heartbeat(id, now);
        }
        job.note_started(&before, started);
        job.disarm(task, index);
        self.change_allocation(allocation, |allocation| {
            let attempt = allocation.attempt_mut(id);
            attempt.started.get_or_insert(started);
            attempt.log_from = Some(log_from);
            attempt.obstacle = None;
            attempt.ready |= ready;
            attempt.address = attempt.address.or(address);
        });
    }

    /// `ending` is `None` if the attempt never started.
    pub(super) fn gone(&mut self, id: AttemptId, ending: Option<Ending>) {
        // After the commit, like every effect: until then the engine is the only one who knows.
        self.output.effects.push(Effect::Forget(id));
        let Some(allocation) = self.attempts.remove(&id) else { return };
        let Allocation { job, task, timeout, .. } = self.allocations[&allocation];
        let is_awaited = self.allocations[&allocation].live().any(|attempt| attempt.id == id);
        ending
            .iter()
            .filter(|_| is_awaited)
            .for_each(|it| self.bill(allocation, it.ended.since(it.started)));
        let clean = ending.as_ref().is_some_and(|it| it.exit == Exit::Code(0) && !it.stopped);
        let attempt = self.change_allocation(allocation, |allocation| {
            allocation.closed |= !clean;
            let position = allocation.attempts.iter().position(|attempt| attempt.id == id);
            position.and_then(|position| allocation.attempts.remove(position))
        });
        let Some(attempt) = attempt.filter(|attempt| attempt.written_off.is_none()) else { return };
        match ending {
            Some(ending) => self.conclude(job, task, &attempt, timeout, ending, None),
            None => self.job_mut(job).put_back(task, &attempt, attempt.tries),
        }
        // The engine must hear this before it forgets the attempt, or it would run the rest.
        if !clean && self.allocations.contains_key(&allocation) {
            let forget = self.output.effects.pop();
            self.take_back(allocation);
            self.output.effects.extend(forget);
        }
    }

    pub(super) fn abandon(&mut self, id: AttemptId, processes: String) {
        // Its job gave it up with its node. Now nobody may count on its room either.
        if let Some(&allocation) =
            self.attempts.get(&id).filter(|_| self.live_attempt(id).is_none())
        {
            return self.change_allocation(allocation, |allocation| {
                allocation.attempt_mut(id).written_off = Some(WriteOff::Stuck)
            });
        }
        let exit = Exit::Lost(format!("{processes} would not end"));
        self.write_off(id, WriteOff::Stuck, exit, Some(Fault::Abandoned(processes)));
    }

    fn write_off(&mut self, id: AttemptId, why: WriteOff, exit: Exit, fault: Option<Fault>) {
        let Some((allocation, attempt)) = self.live_attempt(id) else { return };
        let (&Allocation { id: allocation, job, task, timeout, .. }, attempt) =
            (allocation, attempt.clone());
        let ending = self.unknown_ending(&attempt, exit);
        self.bill(allocation, ending.ended.since(ending.started));
        self.change_allocation(allocation, |allocation| {
            allocation.closed = true;
            allocation.attempt_mut(id).written_off = Some(why);
        });
        self.conclude(job, task, &attempt, timeout, ending, fault);
        self.take_back(allocation);
        // The attempt keeps room that the hold counted on.
        if self.jobs[&job].hold.is_some() {
            self.displace(job);
        }
    }

    fn unknown_ending(&self, attempt: &Attempt, exit: Exit) -> Ending {
        let log_from = attempt.log_from.unwrap_or_default();
        Ending {
            started: attempt.started.unwrap_or(self.now),
            ended: self.now,
            exit,
            stopped: false,
            ready: attempt.ready,
            usage: Usage::default(),
            log: [log_from, u64::MAX],
            log_tail: log_from,
        }
    }

    fn node_reached(&mut self, info: NodeInfo) {
        let (node, incarnation) = (info.name.clone(), info.incarnation);
        let was_reachable = self.cluster.is_reachable(&node);
        self.cluster.reach(info, self.now);
        self.time_node(&node);
        for allocation in self.cluster.allocations_on(&node) {
            if self.allocations[&allocation].incarnation == incarnation {
                if !was_reachable {
                    self.renew_orders(allocation);
                }
                continue;
            }
            for attempt in self.allocations[&allocation].attempts.clone().into_iter().rev() {
                let ending =
                    self.unknown_ending(&attempt, Exit::Lost("the machine restarted".into()));
                self.gone(attempt.id, Some(ending));
            }
        }
        self.revisit_holds();
    }

    /// Orders may have been lost while the node, or the controller, was away.
    fn renew_orders(&mut self, id: AllocationId) {
        let now = self.now;
        self.change_allocation(id, |allocation| {
            for attempt in &mut allocation.attempts {
                if let Some(Recall::Stop { asked, .. }) = &mut attempt.recall {
                    *asked = now;
                }
            }
        });
        let allocation = &self.allocations[&id];
        let orders = allocation.attempts.iter().map(|attempt| self.order(allocation, attempt));
        let (starts, recalls): (Vec<_>, Vec<_>) =
            orders.partition(|order| matches!(order, Effect::Start(_)));
        self.output.effects.extend(recalls.into_iter().rev().chain(starts));
    }

    /// The node has been out of reach for too long to go on waiting for its attempts.
    pub(crate) fn write_off_node(&mut self, node: &Name) {
        for allocation in self.cluster.allocations_on(node) {
            for attempt in self.allocations[&allocation].live().map(|it| it.id).collect::<Vec<_>>()
            {
                let exit = Exit::Lost(format!("{node} could not be reached"));
                self.write_off(attempt, WriteOff::NodeLost, exit, None);
                // An orchestrator can hear of it even so, and frees the attempt's names.
                if self.cluster.is_shared(node) {
                    let stop = Stop { grace: Span::ZERO, ..self.allocations[&allocation].stop };
                    self.output.effects.push(Effect::Stop(attempt, stop));
                }
            }
        }
    }
}
