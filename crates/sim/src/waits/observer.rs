//! What must hold of jobs that wait, take turns and are requeued. It goes by the requests that were
//! stored and by what clients see, and knows nothing of how the core keeps its lines and lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ganger_api::{Job, JobState, ListQuery};
use ganger_controller::{
    job_list::{Entry, JobList},
    load,
};
use ganger_core::{AllocationId, Attempt, Command, Date, Outcome, StopCause};
use ganger_spec::{JobCondition, JobId, JobRef, JobSpec, Name, Role, TaskIx};

use crate::{
    Tally,
    engine::{Engine, Fact},
    failure::{Check, require},
    rig::{Request, Rig, owner_of, user},
};

/// The name of jobs that have one replica and no rules, so that a requeue has one possible outcome.
pub const PLAIN: &str = "plain";
/// A key whose jobs all have one limit, and keep it.
pub const STEADY_KEY: &str = "steady";
/// The label that updates change.
pub const TAG: &str = "tag";

#[derive(Default)]
pub struct Observer {
    jobs: BTreeMap<JobId, Known>,
    /// The request that has been accepted, and has yet to be stored.
    accepted: Option<(JobId, Request)>,
    /// The attempts that ran when that request came.
    running_then: Vec<Attempt>,
    pub tally: Tally,
}

#[derive(Default)]
struct Known {
    /// The job with its updates.
    spec: JobSpec,
    /// How it stood after the last commit.
    seen: Option<Job>,
    /// Its allocations then, apart from those of `finally` tasks.
    allocations: BTreeSet<AllocationId>,
    /// The conditions that some run of it has met, and those that one has ruled out.
    has_met: BTreeSet<JobCondition>,
    has_ruled_out: BTreeSet<JobCondition>,
    /// The attempt of a plain job that was requeued, until the next has been launched.
    requeued: Option<Attempt>,
}

fn meets(verdict: JobState, condition: JobCondition) -> bool {
    match condition {
        JobCondition::Succeeded => verdict == JobState::Succeeded,
        JobCondition::Failed => verdict == JobState::Failed,
        JobCondition::Unsuccessful => verdict != JobState::Succeeded,
        JobCondition::Ended | JobCondition::Dequeued => true,
    }
}

impl Known {
    fn state(&self) -> Option<JobState> {
        self.seen.as_ref().map(|seen| seen.state)
    }

    fn is_live(&self) -> bool {
        self.state().is_some_and(|state| !state.is_final())
    }

    fn has_reason(&self, code: &str) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.why.reason.as_deref() == Some(code))
    }

    fn says(&self, words: &str) -> bool {
        let message = self.seen.as_ref().and_then(|seen| seen.why.message.as_ref());
        message.is_some_and(|message| message.contains(words))
    }

    fn waits_for_job(&self) -> bool {
        self.has_reason("dependency") && self.says("waiting for job")
    }

    fn is_under_way(&self) -> bool {
        !self.allocations.is_empty()
            || matches!(self.state(), Some(JobState::Running | JobState::Finishing))
    }

    /// A job whose start was turned down is shown as pending, whether or not it has run before.
    fn may_hold_turn(&self) -> bool {
        self.is_under_way() || self.has_reason("not_placed")
    }

    /// Whether it waits for nothing but the scheduler.
    fn asks_for_room(&self) -> bool {
        let is_held_back =
            self.waits_for_job() || self.has_reason("scheduled") || self.has_reason("concurrency");
        self.state() == Some(JobState::Pending) && !self.is_under_way() && !is_held_back
    }

    fn line(&self) -> Option<(Name, &str)> {
        Some((owner_of(&self.spec), &self.spec.concurrency.as_ref()?.key))
    }

    fn limit(&self) -> usize {
        self.spec.concurrency.as_ref().map_or(usize::MAX, |own| own.limit.get() as usize)
    }

    fn see(&mut self, job: Job) {
        if let Some(verdict) = job.verdict {
            for condition in JobCondition::ALL {
                if job.state.is_final() && meets(verdict, condition) {
                    self.has_met.insert(condition);
                }
                let is_certain = job.state.is_final() || verdict != JobState::Succeeded;
                if is_certain && !meets(verdict, condition) {
                    self.has_ruled_out.insert(condition);
                }
            }
            self.requeued = None;
        }
        self.seen = Some(job);
    }
}

impl Observer {
    pub fn recent_jobs(&self) -> Vec<JobId> {
        self.jobs.keys().rev().take(8).copied().collect()
    }

    pub fn has_steady_key(&self, id: JobId) -> bool {
        self.jobs[&id].line().is_some_and(|(_, key)| key == STEADY_KEY)
    }

    pub fn waiting_for_no_job(&self) -> Vec<JobId> {
        let is_free = |job: &Known| !job.waits_for_job() && !job.has_reason("concurrency");
        self.jobs
            .iter()
            .filter(|(_, job)| job.is_live() && is_free(job))
            .map(|(id, _)| *id)
            .collect()
    }

    pub fn accepted(&mut self, rig: &mut Rig, id: JobId, request: Request) -> Check {
        let core = rig.controller().core();
        let allocations = core.job(id).into_iter().flat_map(|job| core.allocations_of(job));
        let attempts: Vec<_> = allocations.flat_map(|allocation| allocation.live()).collect();
        if let (Request::Command(_, Command::SuspendIfWaiting), Some(job)) =
            (&request, core.job(id))
        {
            let run = &job.record().run;
            let before = &self.jobs[&id];
            if attempts.is_empty() {
                require!(
                    run.suspended || run.verdict.is_some(),
                    "job {id} waits, and was not suspended"
                );
                self.tally.count("waits", "suspended while waiting");
            } else if !before.has_reason("suspending") && run.verdict.is_none() {
                require!(!run.suspended, "job {id} was suspended though it had attempts");
                self.tally.count("waits", "left running");
            }
        }
        self.running_then =
            attempts.into_iter().filter(|attempt| attempt.started.is_some()).cloned().collect();
        self.accepted = Some((id, request));
        Ok(())
    }

    pub fn not_stored(&mut self) {
        self.accepted = None;
    }

    /// Checks what a commit has made of all jobs.
    pub fn stored(&mut self, rig: &mut Rig) -> Check {
        if let Some((id, request)) = self.accepted.take() {
            self.take_in(id, request);
        }
        let mut launches = Vec::new();
        let mut decided = Vec::new();
        for (&id, known) in &mut self.jobs {
            if known.state().is_some_and(JobState::is_final) {
                continue;
            }
            let was_under_way = known.may_hold_turn();
            let had_verdict = known.seen.as_ref().is_some_and(|seen| seen.verdict.is_some());
            if let Some(requeued) = &known.requeued {
                check_requeued(rig, id, requeued, &mut self.tally)?;
            }
            let shown = rig.job(id).ok_or_else(|| format!("job {id} was lost"))?;
            if shown.verdict.is_some() && !had_verdict {
                decided.push(id);
            }
            known.see(shown);

            let core = rig.controller().core();
            let before = std::mem::take(&mut known.allocations);
            let Some(job) = core.job(id) else { continue };
            for allocation in core.allocations_of(job) {
                if job.plan().role(allocation.task) == Role::Finally {
                    continue;
                }
                known.allocations.insert(allocation.id);
                if before.contains(&allocation.id) {
                    continue;
                }
                launches.push((id, was_under_way));
                if let Some(requeued) = known.requeued.take() {
                    let next = &allocation.attempts[0];
                    require!(
                        next.number() == requeued.number() + 1
                            && next.tries.failures == requeued.tries.failures,
                        "after the requeue of {requeued:?}, job {id} got {next:?}"
                    );
                }
            }
        }
        for (id, was_under_way) in launches {
            self.check_launch(id, Date(rig.engine.now.0))?;
            if !was_under_way {
                self.check_turn(id)?;
            }
        }
        for id in decided {
            self.check_verdict(id)?;
        }
        self.jobs.keys().try_for_each(|id| self.check_wait(*id))
    }

    fn take_in(&mut self, id: JobId, request: Request) {
        let known = self.jobs.entry(id).or_default();
        match request {
            Request::Submit { spec, .. } => known.spec = *spec,
            Request::Retry(..) => (known.seen, known.spec.at) = (None, None),
            Request::Command(_, Command::Requeue) if known.spec.name.as_str() == PLAIN => {
                known.requeued = self.running_then.pop().or(known.requeued.take());
            }
            Request::Command(_, Command::Cancel { .. }) => known.requeued = None,
            Request::Update(_, update) => {
                let spec = &mut known.spec;
                spec.concurrency = update.concurrency.or(spec.concurrency.take());
                spec.at = update.at.or(spec.at);
                if update.after.is_some() || update.after_any.is_some() {
                    spec.after = update.after.unwrap_or_default();
                    spec.after_any = update.after_any.unwrap_or_default();
                    self.tally.count("waits", "dependencies replaced");
                }
                for (name, value) in update.labels {
                    spec.labels.remove(&name);
                    spec.labels.extend(value.map(|value| (name, value)));
                }
            }
            _ => {}
        }
    }

    /// No more jobs of the steady key really run than it allows.
    pub fn watch_processes(&mut self, engine: &mut Engine) -> Check {
        for fact in std::mem::take(&mut engine.facts) {
            if let Fact::Began(start, _) = fact
                && let Some(known) = self.jobs.get_mut(&start.job)
            {
                known.has_met.insert(JobCondition::Dequeued);
            }
        }
        let running =
            engine.running().filter(|(_, start)| start.plan.role(start.task) != Role::Finally);
        let running: BTreeSet<_> = running.map(|(_, start)| start.job).collect();
        for &id in running.iter().filter(|id| self.has_steady_key(**id)) {
            let beside =
                self.others_in_line(id).filter(|(other, _)| running.contains(other)).count();
            require!(beside < self.jobs[&id].limit(), "job {id} runs beside {beside} of its key");
        }
        Ok(())
    }

    fn others_in_line(&self, id: JobId) -> impl Iterator<Item = (JobId, &Known)> {
        let line = self.jobs[&id].line();
        let others = self.jobs.iter().map(|(other, known)| (*other, known));
        others.filter(move |(other, known)| {
            *other != id && line.is_some() && known.is_live() && known.line() == line
        })
    }

    fn other(&self, job: &JobRef) -> &Known {
        &self.jobs[&job.id().expect("jobs are named by their ids")]
    }

    /// Whether `holds` is true of all of the job's `after`, and of one of its `after_any`.
    fn is_satisfied(&self, id: JobId, holds: impl Fn(&Known, JobCondition) -> bool) -> bool {
        let JobSpec { after, after_any, .. } = &self.jobs[&id].spec;
        let holds =
            |(other, condition): (&JobRef, &JobCondition)| holds(self.other(other), *condition);
        after.iter().all(holds) && (after_any.is_empty() || after_any.iter().any(holds))
    }

    fn check_launch(&mut self, id: JobId, now: Date) -> Check {
        let spec = &self.jobs[&id].spec;
        require!(spec.at.is_none_or(|at| Date::from(at) <= now), "job {id} began before its time");
        require!(
            self.is_satisfied(id, |other, condition| other.has_met.contains(&condition)),
            "job {id} began before the jobs that it waits for allowed"
        );
        for (others, name) in [
            (&spec.after, "began beside a job that had to start"),
            (&spec.after_any, "began before all of after_any"),
        ] {
            if others.keys().any(|other| self.other(other).is_live()) {
                self.tally.count("waits", name);
            }
        }
        Ok(())
    }

    /// The job has just taken a turn.
    fn check_turn(&mut self, id: JobId) -> Check {
        let known = &self.jobs[&id];
        let is_earlier = |other: &Known| {
            other.allocations.first().is_some_and(|first| Some(first) < known.allocations.first())
        };
        let running = self.others_in_line(id).filter(|(_, other)| is_earlier(other)).count();
        require!(running < known.limit(), "job {id} began beside {running} of its key");
        let older: Vec<_> = self.others_in_line(id).filter(|(other, _)| *other < id).collect();
        if let Some((other, _)) = older.iter().find(|(_, other)| other.has_reason("concurrency")) {
            return Err(format!("job {id} took a turn that job {other} waits for"));
        }
        if older.iter().any(|(_, other)| other.state() == Some(JobState::Suspended)) {
            self.tally.count("waits", "passed a suspended job");
        }
        Ok(())
    }

    fn check_verdict(&mut self, id: JobId) -> Check {
        let known = &self.jobs[&id];
        if known.has_reason("dependency_failed") && known.says("it needed job") {
            require!(
                !self
                    .is_satisfied(id, |other, condition| !other.has_ruled_out.contains(&condition)),
                "job {id} gave up a wait that had hope"
            );
            let name =
                if known.says("after_any") { "after_any hopeless" } else { "after hopeless" };
            self.tally.count("waits", name);
        }
        Ok(())
    }

    /// A job waits for others only as long as it must.
    fn check_wait(&self, id: JobId) -> Check {
        let known = &self.jobs[&id];
        let is_held_back = known.waits_for_job() || known.has_reason("concurrency");
        require!(
            !is_held_back || known.state() == Some(JobState::Pending),
            "job {id} waits, and is not pending"
        );
        // A wait may have been for any run of a job that was retried.
        let is_first_run = |other: &Known| other.seen.as_ref().is_some_and(|seen| seen.run == 1);
        if known.waits_for_job() {
            let is_met = |other: &Known, condition| {
                // The report of a start may still be on its way, but not that of a success.
                let has_run = other.seen.as_ref().is_some_and(|seen| seen.replicas.succeeded > 0);
                is_first_run(other)
                    && other.has_met.contains(&condition)
                    && (has_run || !other.is_live())
            };
            require!(!self.is_satisfied(id, is_met), "job {id} waits for what has happened");
            // A success that its clean-up has undone is heard of only at the end.
            let has_hope = |other: &Known, condition| {
                !is_first_run(other) || other.is_live() || !other.has_ruled_out.contains(&condition)
            };
            require!(self.is_satisfied(id, has_hope), "job {id} waits for what cannot happen");
        }
        if known.has_reason("concurrency") {
            let (mut given, mut limit) = (0, known.limit());
            for (other, theirs) in self.others_in_line(id) {
                require!(
                    other < id || theirs.may_hold_turn() || !theirs.asks_for_room(),
                    "job {other} has the turn of job {id}"
                );
                given += usize::from(theirs.is_under_way() || theirs.asks_for_room());
                if other < id && !theirs.is_under_way() && theirs.state() == Some(JobState::Pending)
                {
                    limit = limit.min(theirs.limit());
                }
            }
            require!(given >= limit, "job {id} waits for a turn, with {given} of {limit} given");
        }
        Ok(())
    }

    /// The index of labels has followed every update.
    pub fn check_labels(&self, rig: &Rig) -> Check {
        for value in ["a", "b"] {
            let query = ListQuery { label: Some(format!("{TAG}={value}")), ..ListQuery::default() };
            let list = JobList::<ganger_api::Job>::new(user(), query, Arc::new(|_| None))
                .expect("a valid query");
            let page = list.page(&rig.store, None, usize::MAX, usize::MAX).expect("a sound store");
            let listed = page.entries.iter().map(|entry| match entry {
                Entry::Live(id) => *id,
                Entry::Ended(job) => job.id,
            });
            let listed: Vec<_> = listed.rev().collect();
            let has_it = |job: &Known| job.spec.labels.get(TAG).is_some_and(|own| own == value);
            let labelled = self.jobs.iter().filter(|(_, job)| has_it(job)).map(|(id, _)| *id);
            require!(labelled.eq(listed.iter().copied()), "{listed:?} are listed as {TAG}={value}");
        }
        Ok(())
    }
}

/// However a requeued attempt has ended, that is neither a success nor a failure.
fn check_requeued(rig: &Rig, id: JobId, attempt: &Attempt, tally: &mut Tally) -> Check {
    let record = load::attempt(&rig.store, id, TaskIx(0), 0, attempt.number());
    let Some(record) = record.expect("a sound store") else { return Ok(()) };
    require!(
        record.outcome == Outcome::Interrupted(StopCause::Requeued),
        "a requeued attempt of job {id} counts as {:?}",
        record.outcome
    );
    let name = if record.ending.stopped { "requeued, and stopped" } else { "requeued, and exited" };
    tally.count("waits", name);
    Ok(())
}
