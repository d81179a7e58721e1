//! Rebuilding a job, after its store was lost, from the attempts that an orchestrator still has.
//!
//! The job and its attempts keep their ids, so the engine adopts them as it does after a crash.
//! Those that have ended are accounted for once more, by the same rules as the first time.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use ganger_spec::{JobId, Name, Resources, TaskIx};

use crate::{
    Allocation, AllocationId, Attempt, AttemptId, Cause, Change, Core, Date, Ending, EventKind,
    Exit, Job, NewJob, Parked, ParkedUntil, Plan, ReleaseState, SavedJob, Spent, StopCause, Time,
    Tries, Verdict, records::GangWait, units::named_amounts,
};

/// All that is left of a job.
#[derive(Debug, Clone, Default)]
pub struct Remains {
    /// The id that it had, if that is known.
    pub id: Option<JobId>,
    pub attempts: Vec<FoundAttempt>,
    /// How many replicas are on record as having succeeded, whether or not their attempts are left.
    pub succeeded: u32,
    /// Its replicas do not know their indexes, so any can stand for one that has succeeded.
    pub has_alike_replicas: bool,
    /// It was being stopped for good.
    pub is_cancelled: bool,
}

/// An attempt that an earlier store had started.
#[derive(Debug, Clone)]
pub struct FoundAttempt {
    pub id: AttemptId,
    pub task: Name,
    pub index: u32,
    pub number: u32,
    pub spent: Spent,
    pub requests: Resources,
    pub started: Option<Date>,
    pub state: FoundState,
}

/// How far a [`FoundAttempt`] had come.
#[derive(Debug, Clone)]
pub enum FoundState {
    /// It has no node yet, so it is withdrawn.
    Unbound,
    /// The engine will report on it, even if only that it has ended.
    Bound { node: Name, is_ready: bool, awaits_gang: Option<AllocationId> },
    /// The earlier store had its end, and the engine has forgotten it.
    Ended { at: Date, exit: Exit },
}

/// The latest attempt of each replica that has one, by task and index.
type Latest = BTreeMap<(TaskIx, u32), FoundAttempt>;

/// An end that is to be accounted for.
struct End {
    task: TaskIx,
    attempt: Attempt,
    ending: Ending,
}

impl FoundAttempt {
    fn tries(&self) -> Tries {
        let Spent { failures, losses, evictions, .. } = self.spent;
        let attempts = self.number.saturating_sub(1);
        Tries { attempts, failures, losses, evictions, ..Tries::default() }
    }

    /// `None` if the plan has no such replica.
    fn task_in(&self, plan: &Plan) -> Option<TaskIx> {
        plan.find_task(&self.task).filter(|task| self.index < plan.replicas(*task))
    }

    fn had_failed_before(&self, other: &Self) -> bool {
        let FoundState::Ended { at, .. } = self.state else { return false };
        !self.has_succeeded()
            && self.spent.shared_failures < other.spent.shared_failures
            && other.started.is_none_or(|started| at <= started)
    }

    fn has_succeeded(&self) -> bool {
        matches!(self.state, FoundState::Ended { exit: Exit::Code(0), .. })
    }
}

impl Job {
    pub(super) fn spent_so_far(&self, task: TaskIx, tries: Tries) -> Spent {
        Spent {
            failures: tries.failures,
            losses: tries.losses,
            evictions: tries.evictions,
            shared_failures: self.task_record(task).shared_failures,
            restarts: self.policy_state().restarts,
            counted_restarts: self.policy_state().counted_restarts,
        }
    }

    /// Takes a replica out of those that wait. Replicas are handed out in order, so the ones that
    /// this passes over are parked.
    fn take_out(&mut self, task: TaskIx, index: u32) {
        for earlier in self.task_record(task).cursor..=index {
            self.park(task, earlier, Parked { tries: Tries::default(), until: ParkedUntil::Room });
            self.task_record_mut(task).cursor = earlier + 1;
        }
        self.unpark(task, index);
    }

    /// The counts only grow, so the highest that any attempt knows of is the latest.
    fn restore_counts(&mut self, task: TaskIx, spent: Spent) {
        let record = self.task_record_mut(task);
        record.shared_failures = record.shared_failures.max(spent.shared_failures);
        if spent.restarts > self.policy_state().restarts {
            self.policy_state_mut().restarts = spent.restarts;
            self.policy_state_mut().counted_restarts = spent.counted_restarts;
        }
    }

    /// A task's shared count is its latest attempt's, which has in it the failures before that.
    fn uncount_failures_to_replay(&mut self, latest: &Latest) {
        for task in Arc::clone(&self.plan).tasks() {
            let own = || latest.range((task, 0)..=(task, u32::MAX)).map(|(_, found)| found);
            let Some(last) = own().max_by_key(|found| found.id) else { continue };
            let counted = own().filter(|found| found.had_failed_before(last)).count() as u32;
            let record = self.task_record_mut(task);
            record.shared_failures = record.shared_failures.saturating_sub(counted);
        }
    }

    /// Leaves out the ends that a policy has restarted since. Whether a restart took in a success
    /// shows only in how many are on record.
    fn drop_restarted(&self, latest: &mut Latest, succeeded: u32) {
        let mut ends = Vec::from_iter(
            latest.iter().filter(|(_, found)| matches!(found.state, FoundState::Ended { .. })),
        );
        ends.sort_by_key(|(_, found)| Reverse(found.spent.restarts));
        let mut restarted = Vec::new();
        let mut successes = 0;
        for (replica, found) in ends {
            successes += u32::from(found.has_succeeded());
            let stands = found.spent.restarts == self.policy_state().restarts
                || !self.plan.restarts_ended_replicas
                || (found.has_succeeded() && successes <= succeeded);
            if !stands {
                restarted.push(*replica);
            }
        }
        for replica in restarted {
            latest.remove(&replica);
        }
    }
}

impl Core {
    /// Makes a job of what is left of one. No job may have the id of `remains`, and no id that this
    /// core gives out may be among them.
    ///
    /// No replica that runs or has succeeded is started again. If that cannot be made sure of, the
    /// job fails.
    pub fn take_over(&mut self, now: Time, new: NewJob, remains: Remains) -> JobId {
        self.now = now;
        let id = remains.id.unwrap_or_else(|| self.reserve_id());
        let mut record = self.first_record(id, &new);
        // The engine may hold things for the job, and the job must not end before it is whole.
        record.run.release = Some(ReleaseState::Held);
        self.output.changes.push(Change::Submitted(id, Arc::clone(&new.plan)));
        self.open_run(SavedJob::fresh(record, new.plan, new.after), EventKind::Submitted);

        // The count may be from before the job was made smaller.
        let plan = &self.jobs[&id].plan;
        let surplus = remains
            .attempts
            .iter()
            .filter(|found| found.has_succeeded() && found.task_in(plan).is_none());
        let succeeded = remains.succeeded.saturating_sub(surplus.count() as u32);
        let mut latest = self.latest_of_each_replica(id, remains.attempts);
        self.jobs[&id].drop_restarted(&mut latest, succeeded);
        self.job_mut(id).uncount_failures_to_replay(&latest);
        let mut ends = Vec::new();
        for (&(task, _), found) in &latest {
            ends.extend(self.restore_attempt(id, task, found));
        }
        let seen = latest.values().filter(|found| found.has_succeeded()).count() as u32;
        let unseen = succeeded.saturating_sub(seen);
        match self.infer_successes(id, &latest, unseen, remains.has_alike_replicas) {
            Some(successes) => ends.extend(successes),
            None => self.decide_unless_decided(id, Verdict::Failed, Cause::ProgressLost(unseen)),
        }

        ends.sort_by_key(|end| end.ending.ended);
        for End { task, attempt, ending } in ends {
            self.conclude(id, task, &attempt, None, (ending, None), None);
            self.settle();
        }
        self.refit_hold(id, None);
        if remains.is_cancelled {
            self.decide_unless_decided(id, Verdict::Cancelled, Cause::Cancelled);
        } else if self.jobs[&id].record.run.suspended {
            self.stop_attempts(id, StopCause::Suspended, None, |_, _| true);
        }
        self.settle();
        id
    }

    fn decide_unless_decided(&mut self, id: JobId, verdict: Verdict, cause: Cause) {
        if self.jobs[&id].record.run.verdict.is_none() {
            self.decide(id, verdict, cause);
        }
    }

    /// Stops the attempts for which the job has no place.
    fn latest_of_each_replica(&mut self, id: JobId, mut all: Vec<FoundAttempt>) -> Latest {
        let plan = Arc::clone(&self.jobs[&id].plan);
        let mut latest = Latest::new();
        all.sort_by_key(|found| found.id);
        for found in all {
            let stray = match found.task_in(&plan) {
                Some(task) => {
                    self.job_mut(id).restore_counts(task, found.spent);
                    latest.insert((task, found.index), found)
                }
                None => Some(found),
            };
            if let Some(stray) =
                stray.filter(|stray| !matches!(stray.state, FoundState::Ended { .. }))
            {
                self.disown(stray.id);
            }
        }
        latest
    }

    /// Puts the attempt in its replica's place. Returns its end, if it has one to account for.
    fn restore_attempt(&mut self, id: JobId, task: TaskIx, found: &FoundAttempt) -> Option<End> {
        let (now, skew) = (self.now, self.dates.skew());
        let time = |date| skew.time(date).min(now);
        let mut attempt = Attempt::new(found.id, found.index, found.tries());
        attempt.started = found.started.map(time);
        let since = attempt.started.unwrap_or(now);

        let job = self.job_mut(id);
        job.take_out(task, found.index);
        let run = &mut job.record.run;
        run.ran |= attempt.started.is_some();
        run.started = Some(run.started.map_or(since, |earlier| earlier.min(since)));
        if job.plan.suspend_resets_timeout && !run.suspended {
            run.timed_from = run.started;
        }
        job.task_record_mut(task).started.get_or_insert(since);

        match &found.state {
            FoundState::Unbound => {
                job.park(
                    task,
                    found.index,
                    Parked { tries: attempt.tries, until: ParkedUntil::Room },
                );
                self.disown(found.id);
            }
            FoundState::Bound { node, is_ready, awaits_gang } => {
                attempt.ready = *is_ready;
                attempt.awaits_gang =
                    awaits_gang.map(|first| GangWait { first, is_bound: true }.into());
                self.restore_allocation(id, task, node, &found.requests, attempt);
            }
            FoundState::Ended { at, exit } => {
                let ending = Ending { ready: true, ..Ending::bare(since, time(*at), exit.clone()) };
                return Some(End { task, attempt, ending });
            }
        }
        None
    }

    /// Takes the attempt's room whether or not its node and its queue have any, since it is in use.
    fn restore_allocation(
        &mut self,
        job: JobId,
        task: TaskIx,
        node: &Name,
        requests: &Resources,
        attempt: Attempt,
    ) {
        let id = AllocationId(attempt.id.0);
        let spot = self.cluster().spot_on(node.clone(), named_amounts(requests).collect());
        let opened = attempt.started.unwrap_or(self.now);
        let allocation = Allocation { opened, ..self.new_allocation(id, job, task, spot) };
        self.occupy(allocation);
        self.attempts.insert(attempt.id, id);
        self.change_allocation(id, |allocation| allocation.attempts.push(attempt));
        self.order_again(id);
    }

    /// The ends of the `unseen` replicas that succeeded and left no attempt; `None` if they could be
    /// some replicas or others.
    fn infer_successes(
        &mut self,
        id: JobId,
        latest: &Latest,
        unseen: u32,
        are_alike: bool,
    ) -> Option<Vec<End>> {
        let plan = Arc::clone(&self.jobs[&id].plan);
        let all =
            plan.tasks().flat_map(|task| (0..plan.replicas(task)).map(move |index| (task, index)));
        let mut without_attempt = all.filter(|replica| !latest.contains_key(replica));
        let chosen: Vec<_> = without_attempt.by_ref().take(unseen as usize).collect();
        if !chosen.is_empty() && !are_alike && without_attempt.next().is_some() {
            return None;
        }
        let ending = Ending { ready: true, ..Ending::bare(self.now, self.now, Exit::Code(0)) };
        let mut ends = Vec::new();
        for (task, index) in chosen {
            self.job_mut(id).take_out(task, index);
            let attempt = Attempt::new(AttemptId::default(), index, Tries::default());
            ends.push(End { task, attempt, ending: ending.clone() });
        }
        Some(ends)
    }
}
