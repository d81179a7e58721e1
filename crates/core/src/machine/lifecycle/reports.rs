//! What the engine says, and what its silence means.

use ganger_spec::{Name, Signal, Span, StopScope};

use crate::{
    Allocation, AllocationId, Attempt, AttemptId, Core, Effect, Ending, Exit, Fault, NodeInfo,
    Report, Stop, Time, Usage,
    machine::timers::Owner,
    plan::Readiness,
    records::{Recall, WriteOff},
};

impl Core {
    /// Takes a report from the engine. One about an attempt that the core no longer waits for
    /// changes no job.
    pub fn report(&mut self, now: Time, report: Report) {
        self.now = now;
        match report {
            Report::Node(info) => self.node_reached(info),
            Report::NodeUnreachable(node) => {
                self.scheduler.node_unreachable(&node, now);
                self.stop_watching(&node);
            }
            Report::NodeRemoved(node) => {
                self.report(now, Report::NodeUnreachable(node.clone()));
                self.scheduler.node_removed(&node, now);
                self.time_node(&node);
            }
            Report::Blind => {
                for node in self.scheduler.go_blind(now) {
                    self.stop_watching(&node);
                }
            }
            Report::CanAddNodes => self.node_requests.enable(),
            Report::Bound { attempt, node, incarnation } => self.bound(attempt, node, incarnation),
            Report::Sized { job, task, attempt, size } => self.sized(job, task, attempt, *size),
            Report::HeldUp(attempt, obstacle) => self.held_up(attempt, obstacle),
            Report::Refused { attempt, obstacle, by_node } => {
                self.refused(attempt, obstacle, by_node)
            }
            Report::Evicting(attempt, claimant) => self.evicting(attempt, &claimant),
            Report::EvictionAnswered { request, spared } => {
                self.eviction_answered(&request, &spared)
            }
            Report::Released { job, run } => self.released(job, run),
            Report::LogSynced { job, run, outcome } => self.log_synced(job, run, outcome),
            Report::Running { attempt, started, ready, log_from, address } => {
                self.running(attempt, started.min(now), ready, log_from, address);
            }
            Report::GpusSampled { attempt, usage, idle_for } => {
                self.gpus_sampled(attempt, usage, idle_for);
            }
            Report::Stuck { attempt, processes } => self.abandon(attempt, processes),
            Report::Ended(attempt, ending) => {
                if !self.ask_for_items(attempt, &ending) {
                    self.ended(attempt, ending);
                }
            }
            Report::ItemsRead(attempt, items) => self.items_read(attempt, items),
            Report::Withdrawn(id) => match self.live_attempt(id) {
                // An attempt that was seen to run must not pass for one that never did.
                Some((_, attempt)) if attempt.started.is_some() => {
                    let exit = Exit::Lost("no trace of it was left".into());
                    self.report(now, Report::Ended(id, self.unknown_ending(attempt, exit)));
                }
                _ => self.gone(id, None),
            },
        }
    }

    pub(super) fn ended(&mut self, id: AttemptId, ending: Ending) {
        let mut may_decide_job = false;
        if let Some((allocation, _)) = self.live_attempt(id) {
            may_decide_job = self.jobs[&allocation.job].plan.has_custom_rules;
            if matches!(ending.exit, Exit::Lost(_)) {
                let node = allocation.spot.node.clone();
                self.scheduler.note_node_fault(&node, self.now);
                self.time_node(&node);
            }
        }
        self.gone(id, Some(ending));
        // The next report must find the job decided.
        if may_decide_job {
            self.settle();
        }
    }

    fn stop_watching(&mut self, node: &Name) {
        for allocation in self.cluster().allocations_on(node) {
            self.timers.set(Owner::Allocation(allocation), None);
        }
        self.time_node(node);
    }

    /// Stops an attempt that the core does not know: its report is late, or a repair of the store
    /// could not save its record.
    pub(super) fn disown(&mut self, id: AttemptId) {
        if !self.attempts.contains_key(&id) {
            let stop = Stop {
                signal: Signal::default(),
                scope: StopScope::default(),
                grace: Span::secs(10),
            };
            self.output.effects.push(Effect::Stop(id, stop));
        }
    }

    pub(crate) fn live_attempt(&self, id: AttemptId) -> Option<(&Allocation, &Attempt)> {
        let allocation = &*self.allocations[self.attempts.get(&id)?];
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
        let readiness = self.jobs[&allocation.job].plan.lowered(allocation.task).readiness;
        let ready = ready || readiness == Readiness::OnceStarted;
        let tells_address = address.is_some() && attempt.address.is_none();
        if attempt.started.is_some() && (attempt.ready || !ready) && !tells_address {
            return;
        }
        let Allocation { id: allocation, job, task, .. } = *allocation;
        let before = attempt.clone();
        let now = self.now;
        let job = self.job_mut(job);
        if before.started.is_none() && job.plan.team() == Some(task) {
            job.expect_heartbeat(id, now);
        }
        job.note_started(&before, started);
        job.call_off_delayed(task, before.index);
        self.change_allocation(allocation, |allocation| {
            let attempt = allocation.attempt_mut(id);
            attempt.started.get_or_insert(started);
            attempt.log_from = Some(log_from);
            attempt.obstacle = None;
            attempt.ready |= ready;
            if tells_address {
                attempt.address = address.map(Box::new);
            }
        });
    }

    /// Takes an attempt out of its allocation. `ending` is `None` if the attempt never started.
    pub(super) fn gone(&mut self, id: AttemptId, ending: Option<Ending>) {
        // Like every effect, this goes out after the commit: until then only the engine knows of
        // the end.
        self.output.effects.push(Effect::Forget(id));
        self.awaiting_items.remove(&id);
        let Some(allocation) = self.attempts.remove(&id) else { return };
        let Allocation { job, task, timeout, .. } = *self.allocations[&allocation];
        let is_awaited = self.allocations[&allocation].live().any(|attempt| attempt.id == id);
        let place = match &ending {
            Some(ending) if is_awaited => Some(self.count_usage(allocation, id, ending)),
            _ => None,
        };
        self.gpu_usage.remove(&id);
        let clean =
            ending.as_ref().is_some_and(|ending| ending.exit == Exit::Code(0) && !ending.stopped);
        let attempt = self.change_allocation(allocation, |allocation| {
            allocation.closed |= !clean;
            let position = allocation.attempts.iter().position(|attempt| attempt.id == id);
            position.map(|position| allocation.attempts.remove(position))
        });
        let Some(attempt) = attempt.filter(|attempt| attempt.written_off.is_none()) else { return };
        match ending {
            Some(ending) => self.conclude(job, task, &attempt, timeout, (ending, place), None),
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
        // The job gave the attempt up with its node. Now nobody may count on its room either.
        if let Some(&allocation) = self.attempts.get(&id)
            && self.live_attempt(id).is_none()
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
        let Allocation { id: allocation, job, task, timeout, .. } = *allocation;
        let attempt = attempt.clone();
        let ending = self.unknown_ending(&attempt, exit);
        let place = self.count_usage(allocation, id, &ending);
        self.change_allocation(allocation, |allocation| {
            allocation.closed = true;
            allocation.attempt_mut(id).written_off = Some(why);
        });
        self.conclude(job, task, &attempt, timeout, (ending, Some(place)), fault);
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
        let node = info.name.clone();
        let incarnation = info.incarnation;
        let was_reachable = self.cluster().is_reachable(&node);
        if self.cluster().is_opened_by(&info) {
            self.retry_turned_down();
        }
        self.scheduler.node_reached(info, self.now);
        self.time_node(&node);
        for allocation in self.cluster().allocations_on(&node) {
            if self.allocations[&allocation].incarnation == incarnation {
                if !was_reachable {
                    self.renew_orders(allocation);
                }
                continue;
            }
            for attempt in self.allocations[&allocation].attempts.clone().into_iter().rev() {
                // Such an attempt had ended before the restart, and its items are on the disk.
                if self.awaiting_items.contains_key(&attempt.id) {
                    continue;
                }
                let ending =
                    self.unknown_ending(&attempt, Exit::Lost("the machine restarted".into()));
                self.gone(attempt.id, Some(ending));
            }
        }
        self.revisit_holds();
    }

    /// Sends an allocation's orders again, since they may have been lost while the node or the
    /// controller was away.
    fn renew_orders(&mut self, id: AllocationId) {
        let now = self.now;
        self.change_allocation(id, |allocation| {
            for attempt in &mut allocation.attempts {
                if let Some(Recall::Stop { asked, .. }) = &mut attempt.recall {
                    *asked = now;
                }
            }
        });
        let allocation = &*self.allocations[&id];
        let orders = allocation.attempts.iter().map(|attempt| self.order(allocation, attempt));
        let (starts, recalls): (Vec<_>, Vec<_>) =
            orders.partition(|order| matches!(order, Effect::Start(_)));
        self.output.effects.extend(recalls.into_iter().rev().chain(starts));
    }

    /// Gives up the attempts on a node that has been out of reach for too long.
    pub(crate) fn write_off_node(&mut self, node: &Name) {
        for allocation in self.cluster().allocations_on(node) {
            for attempt in
                self.allocations[&allocation].live().map(|attempt| attempt.id).collect::<Vec<_>>()
            {
                let exit = Exit::Lost(format!("{node} could not be reached"));
                self.write_off(attempt, WriteOff::NodeLost, exit, None);
                // An orchestrator can hear of it even so, and frees the attempt's names.
                if self.cluster().is_shared(node) {
                    let stop = Stop { grace: Span::ZERO, ..self.allocations[&allocation].stop };
                    self.output.effects.push(Effect::Stop(attempt, stop));
                }
            }
        }
    }
}
