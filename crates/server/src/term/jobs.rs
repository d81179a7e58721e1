//! Finding and describing a job, whether it is live or only in the store.

use std::sync::Arc;

use ganger_api::{self as api, Error};
use ganger_controller::{
    find_part, history, load, replicas, unavailable,
    view::{self, JobView},
};
use ganger_core::{FailedReplica, Job, JobRecord, Plan};
use ganger_spec::{JobId, JobRef};
use ganger_store::Read;

use super::Term;
use crate::{access::Caller, job_logs, original};

/// How many of a job's tasks are described, unless the request says.
const DEFAULT_TASKS_SHOWN: usize = 1000;

impl Term {
    /// The stored record of the job that `caller` means by `job`.
    pub async fn find(self: &Arc<Self>, caller: &Caller, job: JobRef) -> Result<JobRecord, Error> {
        let namespace = caller.name.clone();
        self.read(move |_, store| history::find(store, &namespace, &job)).await
    }

    /// An id needs no look-up; whatever uses it finds out if there is no such job.
    pub async fn id_of(self: &Arc<Self>, caller: &Caller, job: JobRef) -> Result<JobId, Error> {
        match job.id() {
            Some(id) => Ok(id),
            None => Ok(self.find(caller, job).await?.id),
        }
    }

    /// Looks at a job in the core if it is live, and otherwise as the store has it.
    pub async fn view<T: Send + 'static>(
        self: &Arc<Self>,
        id: JobId,
        look: impl Fn(JobView) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        // Each look is a trip to another thread, so the likelier place goes first.
        if self.watchers.live_run(id).is_some()
            && let Some(seen) = self.view_live(id, look.clone()).await?
        {
            return Ok(seen);
        }
        // The job may end, or be retried, between two looks.
        loop {
            if let Some(seen) = self.view_ended(id, look.clone()).await? {
                return Ok(seen);
            }
            if let Some(seen) = self.view_live(id, look.clone()).await? {
                return Ok(seen);
            }
        }
    }

    async fn view_live<T: Send + 'static>(
        &self,
        id: JobId,
        look: impl FnOnce(JobView) -> Result<T, Error> + Send + 'static,
    ) -> Result<Option<T>, Error> {
        let seen = self.controller.ask(move |thread| {
            let core = thread.controller.core();
            core.job(id).map(|job| look(JobView::live(job, core, thread.clock.now()))).transpose()
        });
        seen.await
    }

    async fn view_ended<T: Send + 'static>(
        self: &Arc<Self>,
        id: JobId,
        look: impl FnOnce(JobView) -> Result<T, Error> + Send + 'static,
    ) -> Result<Option<T>, Error> {
        let seen = self.read(move |term, store| {
            let record = history::find(store, &term.server.account, &id.into())?;
            if record.run.ended.is_none() {
                return Ok(None);
            }
            let job = Job::restore(load::job(store, record).map_err(unavailable)?);
            let dates = load::dates(store).map_err(unavailable)?;
            look(JobView { job: &job, live: None, dates: &dates }).map(Some)
        });
        seen.await
    }

    pub async fn plan(self: &Arc<Self>, id: JobId) -> Result<Arc<Plan>, Error> {
        self.view(id, |view| Ok(Arc::clone(view.job.plan()))).await
    }

    /// Describes one run of a job, by default the latest. Of an earlier run, only the summary and
    /// the failures are kept.
    pub async fn detail(
        self: &Arc<Self>,
        caller: &Caller,
        id: JobId,
        run: Option<u32>,
        query: api::JobQuery,
    ) -> Result<api::JobDetail, Error> {
        let look = move |view: JobView| {
            let record = view.job.record();
            let plan = Arc::clone(view.job.plan());
            let only = find_part(&plan, query.task.as_ref(), None)?.map(|part| part.task);
            let mut detail = view.detail(only, query.tasks.unwrap_or(DEFAULT_TASKS_SHOWN));
            let mut failed = record.run.failures.clone();
            failed.retain(|failure| only.is_none_or(|task| task == failure.task));
            if let Some(number) = run.filter(|number| *number != record.run.number) {
                let earlier = record.earlier_runs.iter().find(|run| run.number == number);
                let earlier = earlier.ok_or_else(|| no_such_run(id, number))?;
                detail.job = view::summary(view.dates, record, earlier, None);
                detail.tasks.clear();
                failed = earlier.failures.clone();
            }
            Ok((detail, plan, failed))
        };
        let (mut detail, plan, failed) = self.view(id, look).await?;
        if caller.sees_inside(&detail.job.owner) {
            original::describe_commands(&mut detail.tasks, &plan, &*self.server.engine);
        }
        if failed.is_empty() {
            return Ok(detail);
        }
        let caller = caller.clone();
        self.read(move |term, store| {
            for failed in failed {
                let Some(mut failure) = term.failure(store, id, &plan, &failed)? else { continue };
                caller.redact_failure(&detail.job.owner, &mut failure);
                detail.failures.push(failure);
            }
            Ok(detail)
        })
        .await
    }

    fn failure(
        &self,
        store: &impl Read,
        id: JobId,
        plan: &Plan,
        failed: &FailedReplica,
    ) -> Result<Option<api::Failure>, Error> {
        let dates = load::dates(store).map_err(unavailable)?;
        let record = load::attempt(store, id, failed.task, failed.index, failed.attempt);
        Ok(record.map_err(unavailable)?.map(|record| api::Failure {
            last_lines: job_logs::last_lines(&self.server.log_dir, id, failed, &record.ending)
                .unwrap_or_default(),
            ..replicas::failure(&dates, plan, failed, &record)
        }))
    }
}

pub fn no_such_run(id: JobId, run: u32) -> Error {
    Error::not_found(format!("job {id} has no run {run}"))
}
