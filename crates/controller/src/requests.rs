//! Users' requests. None is acknowledged until the next commit has succeeded.

use std::{ops::ControlFlow, sync::Arc};

use ganger_api::{Error, RestrictedAction};
use ganger_core::{
    AttemptId, Awaited, Command, Denial, Job, JobRecord, MemberCall, NewJob, Plan, Refusal, Rerun,
    RerunPlanner, Time, Update, UpdateError,
};
use ganger_spec::{Condition, JobId, Name, Span, TaskIx};
use ganger_store::{Read, Store};

use crate::{
    Controller, encode, environments::Pieces, find_part, keys, load, queues::queue_refusal,
    unavailable,
};

/// Valid jobs from one request.
#[derive(Debug, Clone)]
pub struct Accepted {
    pub plans: Vec<Arc<Plan>>,
    pub owner: Name,
    pub namespace: Name,
    pub key: Option<String>,
}

fn refused(verb: &str, record: &JobRecord, refusal: impl std::fmt::Display) -> Error {
    Error::conflict(format!("cannot {verb} job {} ({}): {refusal}", record.id, record.name))
}

fn check_is_no_instance(verb: &str, record: &JobRecord) -> Result<(), Error> {
    match record.origin.filter(|origin| origin.is_instance()) {
        Some(_) => Err(refused(verb, record, format!("it is an instance; {verb} its service"))),
        None => Ok(()),
    }
}

impl<S: Store> Controller<S> {
    /// Takes all of the jobs or none.
    pub fn submit(&mut self, now: Time, request: Accepted) -> Result<Vec<JobId>, Error> {
        let Accepted { plans, owner, namespace, key } = request;
        let request_key = key.as_ref().map(|key| keys::requested(&owner, key));
        let made = self.made_by_request(request_key.as_ref())?;
        if !made.is_empty() {
            return Ok(made);
        }
        self.check_enabled(RestrictedAction::Submit)?;
        plans.iter().try_for_each(|plan| self.check_name_is_free(&namespace, &plan.spec().name))?;
        self.store.check_room().map_err(unavailable)?;
        self.core
            .check_admission(&owner, plans.iter().map(|plan| plan.spec()))
            .map_err(queue_refusal)?;
        for plan in &plans {
            let refuse = |cause| Error::invalid(format!("{}: {cause}", plan.spec().name));
            self.core.check_fit(plan, &[]).map_err(refuse)?;
        }

        // Every reference is checked first, so that a bad one submits nothing.
        let mut earlier = std::collections::BTreeSet::new();
        for spec in plans.iter().map(|plan| plan.spec()) {
            for other in spec.after.keys().filter(|other| !earlier.contains(other.name())) {
                self.find(&namespace, other).map_err(|error| Error {
                    message: format!("{}: after: {error}", spec.name),
                    ..error
                })?;
            }
            earlier.insert(&spec.name);
        }
        let mut ids = Vec::new();
        for mut plan in plans {
            self.share_environment(&mut plan);
            let after = plan.spec().after.iter();
            let after = after
                .map(|(other, condition)| Ok(awaited(&self.find(&namespace, other)?, *condition)));
            let after = after.collect::<Result<_, Error>>()?;
            let (namespace, owner, key) = (namespace.clone(), owner.clone(), key.clone());
            let id = self.core.submit(now, NewJob { plan, namespace, owner, key, after });
            self.index(id);
            self.requested.extend(request_key.clone().map(|key| (key.0, id)));
            ids.push(id);
        }
        self.core.supersede(&ids);
        Ok(ids)
    }

    /// A plan that the caller has kept hold of stays as it is.
    fn share_environment(&mut self, plan: &mut Arc<Plan>) {
        if let Some(Plan { submission, .. }) = Arc::get_mut(plan) {
            submission.captured = self.pieces.share(&submission.captured);
        }
    }

    pub(crate) fn made_by_request(&self, key: Option<&keys::Key>) -> Result<Vec<JobId>, Error> {
        let Some(prefix) = key else { return Ok(Vec::new()) };
        let stored =
            load::collect(&self.store, prefix.clone(), |key, _| Ok(keys::indexed_job(key)));
        let unstored = self.requested.iter().filter(|(key, _)| *key == prefix.0).map(|(_, id)| *id);
        Ok(stored.map_err(unavailable)?.into_iter().chain(unstored).collect())
    }

    pub(crate) fn index(&mut self, id: JobId) {
        let record = self.core.job(id).expect("a job stays in memory until the commit").record();
        encode::indexes(record).for_each(|key| self.writes.mark(key));
    }

    /// `command` gets a live job's plan, to name a part of it. Cancelling a whole job that has
    /// ended is no error: it is what a repeated request looks like.
    pub fn command(
        &mut self,
        now: Time,
        record: &JobRecord,
        command: impl FnOnce(Option<&Plan>) -> Result<Command, Error>,
    ) -> Result<(), Error> {
        let command = command(self.core.job(record.id).map(|job| job.plan().as_ref()))?;
        if command == Command::Suspend {
            check_is_no_instance("suspend", record)?;
        }
        match (self.core.command(now, record.id, command), command) {
            (Ok(()), _) | (Err(Refusal::Ended), Command::Cancel { part: None, .. }) => Ok(()),
            (Err(refusal), Command::Cancel { .. }) => {
                Err(refused("cancel that part of", record, refusal))
            }
            (Err(refusal), Command::Suspend) => Err(refused("suspend", record, refusal)),
            (Err(refusal), Command::Resume) => Err(refused("resume", record, refusal)),
            (Err(refusal), Command::SetPriority(_)) => Err(refused("update", record, refusal)),
        }
    }

    pub fn update(
        &mut self,
        now: Time,
        record: &JobRecord,
        update: ganger_api::JobUpdate,
    ) -> Result<(), Error> {
        let ganger_api::JobUpdate { priority, timeout, parallelism, task, queue } = update;
        let plan = self
            .core
            .job(record.id)
            .ok_or_else(|| refused("update", record, Refusal::Ended))?
            .plan();
        let only = find_part(plan, task.as_ref(), None)?.map(|part| part.task);
        let update = Update {
            priority,
            timeout: timeout.map(|limit| (only, limit)),
            parallelism: parallelism.map(|most| (only, most)),
            queue,
        };
        match () {
            () if update == Update::default() => {
                return Err(Error::invalid("there is nothing to change"));
            }
            () if timeout == Some(Span::ZERO) => {
                return Err(Error::invalid("timeout: must be more than zero"));
            }
            () if only.is_some() && parallelism.is_none() && timeout.is_none() => {
                return Err(Error::invalid(
                    "only the timeout and the parallelism are set for one task",
                ));
            }
            () if timeout.is_some() || update.queue.is_some() => {
                check_is_no_instance("change", record)?
            }
            () => {}
        }
        self.core.update(now, record.id, update).map_err(|error| match error {
            UpdateError::Queue(error) => queue_refusal(error),
            other => refused("update", record, other),
        })
    }

    pub fn member_call(
        &mut self,
        now: Time,
        from: AttemptId,
        call: MemberCall,
    ) -> Result<(), Denial> {
        self.core.member_call(now, from, call)
    }

    pub fn retry(&mut self, now: Time, mut rerun: Rerun) -> Result<(), Error> {
        self.share_environment(rerun.plan_mut());
        let (id, namespace) = (rerun.record().id, &rerun.record().namespace);
        let old = self.find(namespace, &id.into())?;
        self.check_enabled(RestrictedAction::Submit)?;
        check_is_no_instance("retry", &old)?;
        if old.run.number + 1 != rerun.record().run.number {
            return Err(refused("retry", &old, "it has just been retried"));
        }
        self.store.check_room().map_err(unavailable)?;
        let admitted = self
            .core
            .check_admission_to(&old.owner, [(old.queue.clone(), rerun.plan().spec())].into_iter());
        admitted.map_err(|refusal| refused("retry", &old, refusal))?;
        let fit = self.core.check_rerun_fit(&rerun);
        fit.map_err(|cause| refused("retry", &old, cause.without_shrink_hint()))?;
        let mut after = Vec::new();
        for before in rerun.awaited() {
            after.push(match self.record(before.job).map_err(unavailable)? {
                // What was met stays met, whatever has become of the other job since.
                Some(other) if !before.is_met() => awaited(&other, before.condition),
                None if before.verdict.is_none() => {
                    return Err(refused("retry", &old, format!("job {} is gone", before.job)));
                }
                _ => before.clone(),
            });
        }
        self.core.retry(now, rerun, after).map_err(|refusal| refused("retry", &old, refusal))?;
        encode::indexes(&old).for_each(|key| self.writes.delete(key));
        self.index(id);
        Ok(())
    }

    pub fn remove(&mut self, record: &JobRecord) -> Result<(), Error> {
        self.check_enabled(RestrictedAction::Remove)?;
        if self.core.job(record.id).is_some() {
            return Err(refused(
                "remove",
                record,
                "it has not ended; cancel it first, or use --force",
            ));
        }
        self.janitor.remove(&mut self.writes, record);
        Ok(())
    }
}

fn awaited(other: &JobRecord, condition: Condition) -> Awaited {
    let mut awaited =
        Awaited { job: other.id, name: other.name.clone(), condition, verdict: None, origin: None };
    awaited.hear_of(&other.run);
    awaited
}

/// Reads all of a job's history, so it is meant for a reader rather than the controller.
pub fn plan_rerun(
    store: &impl Read,
    record: JobRecord,
    part: &ganger_api::Part,
) -> Result<Rerun, Error> {
    let job = load::job_to_run(store, record, &mut Pieces::default()).map_err(unavailable)?;
    let job = Job::restore(job);
    let refuse = |refusal| refused("retry", job.record(), refusal);
    let part = find_part(job.plan(), part.task.as_ref(), part.index)?;
    let mut planner = RerunPlanner::new(&job, part).map_err(refuse)?;
    let visited = load::visit_latest(store, job.record().id, (TaskIx(0), 0), |latest| {
        planner.latest(latest.task, latest.index, latest.number, &latest.record);
        ControlFlow::Continue(())
    });
    visited.map_err(unavailable)?;
    planner.finish().map_err(refuse)
}
