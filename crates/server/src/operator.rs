//! What the operator sees of this server. Its jobs belong to the account that runs the server.

use std::sync::Arc;

use ganger_api::{Error, ErrorKind, Queue, ReplicaState, ReplicasQuery, Submit};
use ganger_controller::{history, replicas, unavailable, view::JobView};
use ganger_core::{Command, Job};
use ganger_operator::{LiveJob, Order, Progress, Scheduler, Setup, Tally};
use ganger_spec::{JobId, JobSpec, Name, QueueSpec};
use tokio::sync::watch;

use crate::{
    access::Caller,
    admission,
    app::{App, blocking},
    driver::Control,
    watchers::Subscription,
};

/// Returns at once on a server that is no operator.
pub async fn run(app: &Arc<App>) {
    let (Some(cluster), Some(options)) = (app.host.engine.cluster(), &app.host.operator) else {
        return;
    };
    let setup = Setup {
        config: cluster.config.clone(),
        options: options.clone(),
        installation: app.installation.clone(),
        may_act: Arc::clone(&app.may_act),
    };
    let caller = Caller::admin(app.host.account.clone());
    ganger_operator::run(setup, Server { app: Arc::clone(app), caller }).await;
}

struct Server {
    app: Arc<App>,
    caller: Caller,
}

impl ganger_operator::Subscription for Subscription {
    async fn changed(&mut self) {
        let _ = self.state.changed().await;
    }
}

impl Scheduler for Server {
    type Subscription = Subscription;

    async fn submit(&self, job: JobSpec, key: String) -> Result<JobId, Error> {
        let (host, caller) = (Arc::clone(&self.app.host), self.caller.clone());
        let request = Submit {
            jobs: vec![job],
            folder: None,
            env: <_>::default(),
            key: Some(key),
            snapshot: None,
        };
        let accepted = blocking(move || admission::accept(request, &caller, &host)).await?;
        // What is refused here is not the job's fault: its queue may yet be made or opened.
        let submit = move |control: &mut Control, now| {
            control.submit(now, accepted).map_err(|error| match error.error {
                ErrorKind::Unavailable => error,
                _ => Error::conflict(error),
            })
        };
        self.app.driver.change_then(submit, |_, ids| Ok(ids[0])).await
    }

    async fn find(&self, key: String) -> Result<Option<JobId>, Error> {
        let find = move |app: &App, store: &crate::app::Snapshot| {
            history::requested(store, &app.host.account, &key).map_err(unavailable)
        };
        self.app.read(find).await
    }

    async fn live(&self, name: Option<Name>) -> Result<Vec<LiveJob>, Error> {
        let account = self.caller.name.clone();
        let live = self.app.driver.ask(move |driver| {
            let core = driver.control.core();
            let describe = |job: &Job| {
                let (record, cluster) = (job.record(), job.plan().spec().kubernetes.as_ref()?);
                (record.owner == account && record.run.ended.is_none()).then_some(LiveJob {
                    id: record.id,
                    key: record.key.clone()?,
                    namespace: cluster.namespace.clone()?,
                    owner: cluster.owner.clone()?,
                })
            };
            Ok(match &name {
                Some(name) => core.jobs_named(&account, name).filter_map(describe).collect(),
                None => core.live_jobs().filter_map(describe).collect(),
            })
        });
        live.await
    }

    async fn spec(&self, job: JobId) -> Result<JobSpec, Error> {
        let plan = self.app.plan(job).await?;
        Ok(plan.spec().clone())
    }

    async fn progress(&self, job: JobId) -> Result<Progress, Error> {
        self.app.view(job, |view| Ok(progress(view))).await
    }

    async fn indexes(&self, job: JobId, state: ReplicaState) -> Result<Vec<u32>, Error> {
        let read = self.app.read(move |app, store| {
            let record = history::find(store, &app.host.account, &job.into())?;
            let mut query =
                ReplicasQuery { state: Some(state), limit: Some(usize::MAX), ..<_>::default() };
            let mut indexes = Vec::new();
            loop {
                let page = replicas::page(store, app.clock.now(), record.clone(), &query)?;
                indexes.extend(page.replicas.iter().map(|replica| replica.index));
                query.from = page.next;
                if query.from.is_none() {
                    return Ok(indexes);
                }
            }
        });
        read.await
    }

    async fn order(&self, job: JobId, order: Order) -> Result<(), Error> {
        let command = move |control: &mut Control, now| {
            let record = control.core().job(job).map(|job| job.record().clone());
            let Some(record) = record.filter(|it| it.run.verdict.is_none()) else { return Ok(()) };
            let command = match order {
                Order::Cancel => Command::Cancel { part: None, force: false },
                Order::Suspend => Command::Suspend,
                Order::Resume => Command::Resume,
                Order::SetPriority(priority) if priority == record.priority => return Ok(()),
                Order::SetPriority(priority) => Command::SetPriority(priority),
            };
            control.command(now, &record, |_| Ok(command))
        };
        self.app.driver.change_then(command, |_, ()| Ok(())).await
    }

    fn subscribe(&self, job: JobId) -> Subscription {
        self.app.watchers.subscribe(job)
    }

    fn subscribe_to_all(&self) -> watch::Receiver<()> {
        self.app.watchers.subscribe_to_all()
    }

    async fn apply_queues(&self, mut queues: Vec<QueueSpec>) -> Result<(), Error> {
        let apply = move |control: &mut Control, now| {
            for new in &mut queues {
                if let Ok(Queue { spec: old, .. }) = control.queue(&new.name) {
                    let QueueSpec { parent, weight, preemption, order, closed, .. } = new.clone();
                    let (guarantee, ceiling) = (new.guarantee.clone(), new.ceiling.clone());
                    *new = QueueSpec {
                        parent,
                        weight,
                        preemption,
                        order,
                        closed,
                        guarantee,
                        ceiling,
                        ..old
                    };
                }
            }
            control.apply_queues(now, queues)
        };
        self.app.driver.change_then(apply, |_, _| Ok(())).await
    }

    async fn queue(&self, name: Name) -> Result<Queue, Error> {
        self.app.driver.ask(move |driver| driver.control.queue(&name)).await
    }

    async fn remove_queue(&self, name: Name) -> Result<(), Error> {
        let remove = move |control: &mut Control, now| control.remove_queue(now, &name);
        self.app.driver.change_then(remove, |_, _| Ok(())).await
    }

    fn note(&self, line: &str) {
        tracing::info!("{line}");
    }
}

fn progress(view: JobView) -> Progress {
    let (job, plan) = (view.job, view.job.plan());
    let tally = |task| {
        let (counts, failed_attempts) =
            (job.task_counts(task), job.task_record(task).shared_failures);
        let (succeeded, failed) = (counts.succeeded, counts.failed);
        (
            plan.task_name(task).clone(),
            Tally { succeeded, failed, failed_attempts, ..Tally::default() },
        )
    };
    let mut tasks: Vec<_> = plan.tasks().map(tally).collect();
    let allocations = view.live.into_iter().flat_map(|(core, _)| core.allocations_of(job));
    for allocation in allocations {
        let tally = &mut tasks[allocation.task.at()].1;
        match allocation.live().next() {
            Some(attempt) if attempt.started.is_some() => tally.running += 1,
            Some(_) => tally.starting += 1,
            None => {}
        }
    }
    Progress::of(view.summary(), job.record().run.steering.restarts, tasks)
}
