//! Requests that submit, change and remove jobs.

use std::{collections::BTreeSet, sync::Arc};

use ganger_api::{Error, RestrictedAction};
use ganger_core::{
    AttemptId, Awaited, Command, Denial, JobRecord, MemberCall, NewJob, Plan, QueueError, Refusal,
    Remains, Rerun, Time,
};
use ganger_spec::{Indexes, JobId, JobSpec, Name, limits};
use ganger_store::{Order, Store, StoreError};

use crate::{
    controller::Controller,
    error::{queue_refusal, refused, unavailable},
    keys::{self, Key},
    queries::find_part,
    schema::Succession,
    storage::{indexes, read},
};

/// The jobs of one request, which are valid and have been admitted by the engine.
#[derive(Debug, Clone)]
pub struct Accepted {
    pub plans: Vec<Arc<Plan>>,
    pub owner: Name,
    pub namespace: Name,
    /// The request's idempotency key.
    pub key: Option<String>,
}

pub(super) fn check_not_instance(verb: &str, record: &JobRecord) -> Result<(), Error> {
    if record.origin.is_some_and(|origin| origin.is_instance()) {
        return Err(refused(verb, record, format!("it is an instance; {verb} its service")));
    }
    Ok(())
}

impl<S: Store> Controller<S> {
    /// Submits all of the jobs or none. A request that repeats a key gets the jobs of the first.
    pub fn submit(&mut self, now: Time, request: Accepted) -> Result<Vec<JobId>, Error> {
        let request_key = request.key.as_ref().map(|key| keys::requested(&request.owner, key));
        let earlier = self.jobs_of_request(request_key.as_ref())?;
        if !earlier.is_empty() {
            return Ok(earlier);
        }
        self.check_submit(&request)?;

        let Accepted { plans, owner, namespace, key } = request;
        let mut ids = Vec::new();
        for mut plan in plans {
            self.share_environment(&mut plan);
            let after = self.find_awaited(&namespace, plan.spec())?;
            let new = NewJob {
                plan,
                namespace: namespace.clone(),
                owner: owner.clone(),
                key: key.clone(),
                after,
            };
            let id = self.core.submit(now, new);
            self.index(id);
            self.remember_request(request_key.clone(), id);
            ids.push(id);
        }
        self.core.supersede(&ids);
        Ok(ids)
    }

    /// Makes the request's one job out of what is left of it from a predecessor's store. Its queue
    /// had admitted it, and so is not asked again.
    pub fn take_over(
        &mut self,
        now: Time,
        request: Accepted,
        remains: Remains,
    ) -> Result<JobId, Error> {
        let Accepted { mut plans, owner, namespace, key } = request;
        let request_key = key.as_ref().map(|key| keys::requested(&owner, key));
        if let Some(earlier) = self.jobs_of_request(request_key.as_ref())?.first() {
            return Ok(*earlier);
        }
        let plan = plans.pop().ok_or_else(|| Error::invalid("there is no job to take over"))?;
        let remains = match remains.id {
            Some(id) if !self.is_inherited_and_free(id).map_err(unavailable)? => {
                if !remains.attempts.is_empty() {
                    return Err(Error::invalid(format!(
                        "its pods are of job {id}, which it is not"
                    )));
                }
                Remains { id: None, ..remains }
            }
            _ => remains,
        };
        let id = self.core.take_over(
            now,
            NewJob { plan, namespace, owner, key, after: Vec::new() },
            remains,
        );
        self.index(id);
        self.remember_request(request_key, id);
        Ok(id)
    }

    fn is_inherited_and_free(&self, id: JobId) -> Result<bool, StoreError> {
        let Some(Succession::Of { last_job, .. }) = Succession::load(&self.store)? else {
            return Ok(false);
        };
        // The data of a job that was removed is deleted only little by little.
        let has_data = read::first(&self.store, keys::data(id), Order::Ascending)?.is_some();
        Ok(id <= last_job && self.core.job(id).is_none() && !has_data)
    }

    fn check_submit(&mut self, request: &Accepted) -> Result<(), Error> {
        let Accepted { plans, owner, namespace, .. } = request;
        let specs = || plans.iter().map(|plan| plan.spec());
        self.check_enabled(RestrictedAction::Submit)?;
        for spec in specs() {
            self.check_name_is_free(namespace, &spec.name)?;
        }
        self.store.check_room().map_err(unavailable)?;
        let submissions = plans.iter().map(|plan| &*plan.submission);
        self.core.check_admission(owner, submissions).map_err(queue_refusal)?;
        for plan in plans {
            let refuse = |cause| Error::invalid(format!("{}: {cause}", plan.spec().name));
            self.core.check_fit(plan, &[]).map_err(refuse)?;
        }

        // A job may wait for one that exists, or for one that comes earlier in the same request.
        let mut earlier = BTreeSet::new();
        for spec in specs() {
            for other in spec.awaited_jobs().filter(|other| !earlier.contains(other.name())) {
                self.find(namespace, other).map_err(|error| Error {
                    message: format!("{}: after: {error}", spec.name),
                    ..error
                })?;
            }
            earlier.insert(&spec.name);
        }
        Ok(())
    }

    /// The jobs that `after` and `after_any` name, as they stand now.
    pub(super) fn find_awaited(
        &self,
        namespace: &Name,
        spec: &JobSpec,
    ) -> Result<Vec<Awaited>, Error> {
        let mut all = Vec::new();
        for (others, any) in [(&spec.after, false), (&spec.after_any, true)] {
            for (other, condition) in others {
                all.push(Awaited {
                    any,
                    ..Awaited::new(&self.find(namespace, other)?, *condition)
                });
            }
        }
        Ok(all)
    }

    /// Makes a plan's environment out of shared pieces, unless the caller still holds the plan.
    fn share_environment(&mut self, plan: &mut Arc<Plan>) {
        if let Some(Plan { submission, .. }) = Arc::get_mut(plan) {
            submission.captured = self.pieces.share(&submission.captured);
        }
    }

    /// The jobs that an earlier request with this idempotency key has made.
    pub(super) fn jobs_of_request(&self, key: Option<&Key>) -> Result<Vec<JobId>, Error> {
        let Some(key) = key else { return Ok(Vec::new()) };
        let mut jobs = read::indexed_jobs(&self.store, key.clone()).map_err(unavailable)?;
        for (uncommitted, id) in &self.requested {
            if *uncommitted == key.0 {
                jobs.push(*id);
            }
        }
        Ok(jobs)
    }

    pub(super) fn remember_request(&mut self, key: Option<Key>, job: JobId) {
        if let Some(Key(key)) = key {
            self.requested.push((key, job));
        }
    }

    /// Cancels, suspends, resumes or requeues a job, or sets its priority.
    ///
    /// `command` is given a live job's plan, so that it can name a part of it. Cancelling a whole
    /// job that has ended is no error, since that is what a repeated request looks like.
    pub fn command(
        &mut self,
        now: Time,
        record: &JobRecord,
        command: impl FnOnce(Option<&Plan>) -> Result<Command, Error>,
    ) -> Result<(), Error> {
        let command = command(self.core.job(record.id).map(|job| job.plan().as_ref()))?;
        match command {
            Command::Suspend | Command::SuspendIfWaiting => check_not_instance("suspend", record)?,
            Command::Requeue if record.origin.is_some_and(|origin| origin.is_instance()) => {
                return Err(refused("requeue", record, "it is an instance; bounce its service"));
            }
            _ => {}
        }
        match (self.core.command(now, record.id, command), command) {
            (Ok(()), _)
            | (Err(_), Command::SuspendIfWaiting)
            | (Err(Refusal::Ended), Command::Cancel { part: None, .. }) => Ok(()),
            (Err(Refusal::Ended), Command::Requeue) => {
                Err(refused("requeue", record, "it has already ended; `retry` runs it again"))
            }
            (Err(refusal), Command::Requeue) => Err(refused("requeue", record, refusal)),
            (Err(refusal), Command::Cancel { .. }) => {
                Err(refused("cancel that part of", record, refusal))
            }
            (Err(refusal), Command::Suspend) => Err(refused("suspend", record, refusal)),
            (Err(refusal), Command::Resume) => Err(refused("resume", record, refusal)),
            (Err(refusal), Command::SetPriority(_)) => Err(refused("update", record, refusal)),
        }
    }

    /// Cancels some replicas of a task.
    pub fn cancel_replicas(
        &mut self,
        now: Time,
        record: &JobRecord,
        task: Option<&Name>,
        indexes: Indexes,
        force: bool,
    ) -> Result<(), Error> {
        let refuse = |refusal| refused("cancel that part of", record, refusal);
        let job = self.core.job(record.id).ok_or_else(|| refuse(Refusal::Ended))?;
        let part = find_part(job.plan(), task, Some(indexes.last()))?;
        let task = part.expect("an index names a part").task;
        if indexes.count() > limits::REPLICAS_CANCELLED {
            return Err(Error::invalid(format!(
                "{} replicas are more than the {} that one cancel can list; a whole task has no limit",
                indexes.count(),
                limits::REPLICAS_CANCELLED
            )));
        }
        self.core.cancel_replicas(now, record.id, task, indexes, force).map_err(refuse)
    }

    /// Gives a job the plan that [`Plan::resized`] has made of its own. More replicas are new
    /// work, which neither a closed queue nor a ban on submits lets in.
    pub fn resize(&mut self, now: Time, record: &JobRecord, plan: Arc<Plan>) -> Result<(), Error> {
        self.store.check_room().map_err(unavailable)?;
        let old = self.core.job(record.id).map(|job| job.plan());
        let grows = |old: &Arc<Plan>| {
            old.tasks().zip(plan.tasks()).any(|(was, is)| plan.replicas(is) > old.replicas(was))
        };
        if old.is_some_and(grows) {
            self.check_enabled(RestrictedAction::Submit)?;
            let terms = [(record.queue.clone(), plan.spec())].into_iter();
            if let Err(closed @ QueueError::Closed(_)) =
                self.core.check_admission_to(&record.owner, terms)
            {
                return Err(refused("resize", record, closed));
            }
        }
        self.core.resize(now, record.id, plan).map_err(|error| refused("resize", record, error))
    }

    /// Takes a call from a member of a team.
    pub fn member_call(
        &mut self,
        now: Time,
        from: AttemptId,
        call: MemberCall,
    ) -> Result<(), Denial> {
        self.core.member_call(now, from, call)
    }

    /// Opens the next run of a finished job, as [`plan_rerun`](crate::plan_rerun) has planned it.
    /// `groups` are those that its owner is in now, if they are known.
    pub fn retry(
        &mut self,
        now: Time,
        mut rerun: Rerun,
        groups: Option<Vec<String>>,
    ) -> Result<(), Error> {
        // Variables that are stored within the submission must be there when it is stored again.
        if rerun.record().environment.is_some() {
            self.share_environment(rerun.plan_mut());
        }
        let id = rerun.record().id;
        let old = self.find(&rerun.record().namespace, &id.into())?;
        self.check_enabled(RestrictedAction::Submit)?;
        check_not_instance("retry", &old)?;
        if old.run.number + 1 != rerun.record().run.number {
            return Err(refused("retry", &old, "it has just been retried"));
        }
        self.store.check_room().map_err(unavailable)?;
        let mut terms = rerun.queue_terms();
        terms.groups = groups.unwrap_or(terms.groups);
        let admitted = self.core.check_admission(&old.owner, std::iter::once(terms));
        admitted.map_err(|refusal| refused("retry", &old, refusal))?;
        let fit = self.core.check_rerun_fit(&rerun);
        fit.map_err(|cause| refused("retry", &old, cause.without_shrink_hint()))?;
        let mut after = Vec::new();
        let is_any_met = rerun.awaited().iter().any(|before| before.any && before.is_met());
        for before in rerun.awaited() {
            after.push(match self.record(before.job).map_err(unavailable)? {
                // What was met stays met, whatever has become of the other job since.
                _ if before.is_met() || (before.any && is_any_met) => before.clone(),
                Some(other) => {
                    Awaited { any: before.any, ..Awaited::new(&other, before.condition) }
                }
                None if !before.is_decided() => {
                    return Err(refused("retry", &old, format!("job {} is gone", before.job)));
                }
                None => before.clone(),
            });
        }
        self.core.retry(now, rerun, after).map_err(|refusal| refused("retry", &old, refusal))?;
        for entry in indexes::of(&old) {
            self.writes.delete(entry);
        }
        self.index(id);
        Ok(())
    }

    /// Removes a job that has ended.
    pub fn remove(&mut self, record: &JobRecord) -> Result<(), Error> {
        self.check_enabled(RestrictedAction::Remove)?;
        if self.core.job(record.id).is_some() {
            return Err(refused(
                "remove",
                record,
                "it has not ended; cancel it first, or use --force",
            ));
        }
        self.gc.remove(&mut self.writes, record);
        Ok(())
    }
}
