//! What the routes share, and the two places from which they read a job.

use std::sync::Arc;

use ganger_api::{self as api, Error};
use ganger_controller::{
    history, load, replicas, unavailable,
    view::{self, JobView},
};
use ganger_core::{Job, JobRecord};
use ganger_engine::Clock;
use ganger_spec::{JobId, JobRef};
use ganger_store::Read;
use tokio::sync::Semaphore;

use crate::{
    access::{Caller, Keyring},
    handle::Handle,
    host::Host,
    logs,
    meter::Metered,
    readers::{Extent, Readers},
    watchers::Watchers,
};

/// It lasts for one term as leader. After that, all that goes through `driver` fails.
pub struct App {
    pub host: Arc<Host>,
    pub clock: Clock,
    /// With `may_act`, as the engine was given them.
    pub installation: String,
    pub may_act: ganger_engine::MayAct,
    pub driver: Handle,
    pub watchers: Arc<Watchers>,
    pub keyring: Arc<Keyring>,
    pub readers: Readers,
    pub backup_turn: Semaphore,
    /// What commits have let out, for whoever makes the calls.
    pub balancer_calls:
        tokio::sync::Mutex<tokio::sync::mpsc::UnboundedReceiver<ganger_services::service::Call>>,
}

pub type Snapshot<'a> = Metered<&'a dyn Read>;

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    ganger_blocking::run(work).await.map_err(Error::unavailable)?
}

impl App {
    /// Reads one consistent state of the store, beside the controller rather than through it.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self, &Snapshot) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.read_as(Extent::Lookup, read).await
    }

    /// Like [`Self::read`], for what may have to go through much history.
    pub async fn scan<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self, &Snapshot) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.read_as(Extent::Scan, read).await
    }

    async fn read_as<T: Send + 'static>(
        self: &Arc<Self>,
        extent: Extent,
        read: impl FnOnce(&Self, &Snapshot) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let app = Arc::clone(self);
        let metered =
            move |store: &dyn Read| read(&app, &Metered(store, Arc::clone(&app.host.meter)));
        self.readers.read(extent, metered).await
    }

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
        let mut may_be_live = self.watchers.live_run(id).is_some();
        loop {
            let look_live = look.clone();
            let live = self.driver.ask(move |driver| {
                let (core, now) = (driver.control.core(), driver.clock.now());
                core.job(id).map(|job| look_live(JobView::live(job, core, now))).transpose()
            });
            if std::mem::replace(&mut may_be_live, true)
                && let Some(seen) = live.await?
            {
                return Ok(seen);
            }
            let look = look.clone();
            let stored = self.read(move |app, store| {
                let record = history::find(store, &app.host.account, &id.into())?;
                if record.run.ended.is_none() {
                    return Ok(None);
                }
                let job = Job::restore(load::job(store, record).map_err(unavailable)?);
                look(JobView {
                    job: &job,
                    live: None,
                    dates: &load::dates(store).map_err(unavailable)?,
                })
                .map(Some)
            });
            // `None` if it is live after all.
            if let Some(seen) = stored.await? {
                return Ok(seen);
            }
        }
    }

    pub async fn plan(self: &Arc<Self>, id: JobId) -> Result<Arc<ganger_core::Plan>, Error> {
        self.view(id, |view| Ok(Arc::clone(view.job.plan()))).await
    }

    /// `run` is the current one by default. Of an earlier one, only the summary is kept.
    pub async fn detail(
        self: &Arc<Self>,
        caller: &Caller,
        id: JobId,
        run: Option<u32>,
        query: api::JobQuery,
    ) -> Result<api::JobDetail, Error> {
        let look = move |view: JobView| {
            let (record, plan) = (view.job.record(), Arc::clone(view.job.plan()));
            let only =
                ganger_controller::find_part(&plan, query.task.as_ref(), None)?.map(|it| it.task);
            let mut detail = view.detail(only, query.tasks.unwrap_or(1000));
            let mut failed = record.run.failures.clone();
            failed.retain(|failure| only.is_none_or(|task| task == failure.task));
            if let Some(number) = run.filter(|number| *number != record.run.number) {
                let earlier = record.earlier_runs.iter().find(|run| run.number == number);
                let earlier = earlier.ok_or_else(|| no_such_run(id, number))?;
                (detail.job, detail.tasks) =
                    (view::summary(view.dates, record, earlier, None), Vec::new());
                failed = earlier.failures.clone();
            }
            Ok((detail, plan, failed))
        };
        let (mut detail, plan, failed) = self.view(id, look).await?;
        if failed.is_empty() {
            return Ok(detail);
        }
        let caller = caller.clone();
        self.read(move |app, store| {
            for failed in failed {
                let Some(mut failure) = app.failure(store, id, &plan, &failed)? else { continue };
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
        plan: &ganger_core::Plan,
        failed: &ganger_core::FailedReplica,
    ) -> Result<Option<api::Failure>, Error> {
        let dates = load::dates(store).map_err(unavailable)?;
        let record = load::attempt(store, id, failed.task, failed.index, failed.attempt);
        Ok(record.map_err(unavailable)?.map(|record| api::Failure {
            last_lines: logs::last_lines(&self.host.logs, id, failed, &record.ending)
                .unwrap_or_default(),
            ..replicas::failure(&dates, plan, failed, &record)
        }))
    }
}

pub fn no_such_run(id: JobId, run: u32) -> Error {
    Error::not_found(format!("job {id} has no run {run}"))
}
