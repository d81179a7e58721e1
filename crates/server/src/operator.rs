//! What the operator sees of this server. Its jobs belong to the account that runs the server.

use std::sync::Arc;

use ganger_api::{Error, ErrorKind, Queue, ReplicaState, ReplicasQuery, Submit};
use ganger_controller::{Accepted, history, replicas, unavailable, view::JobView};
use ganger_core::{Command, Job, Remains};
use ganger_operator::{LiveJob, Order, Progress, Restarts, Scheduler, Setup, Tally};
use ganger_spec::{Env, JobId, JobSpec, Name, QueueSpec};
use tokio::sync::watch;

use crate::{
    access::Caller,
    admission,
    controller::Controller,
    os::blocking,
    term::{StoreView, Term},
    watchers::Subscription,
};

/// Runs the operator for one term, or returns at once on a server that is no operator.
pub async fn run(term: &Arc<Term>) {
    let (Some(cluster), Some(options)) = (term.server.engine.cluster(), &term.server.operator)
    else {
        return;
    };
    let setup = Setup {
        access: cluster.access.clone(),
        options: options.clone(),
        installation: term.installation.clone(),
        inherited_ids: term.inherited,
        may_act: Arc::clone(&term.may_act),
    };
    let caller = Caller::admin(term.server.account.clone());
    ganger_operator::run(setup, InProcess { term: Arc::clone(term), caller }).await;
}

/// Carries out the operator's calls in this process, as an admin.
struct InProcess {
    term: Arc<Term>,
    caller: Caller,
}

impl InProcess {
    async fn accept(&self, job: JobSpec, key: Option<String>) -> Result<Accepted, Error> {
        let server = Arc::clone(&self.term.server);
        let caller = self.caller.clone();
        let request =
            Submit { jobs: vec![job], folder: None, env: Env::new(), key, snapshot: None };
        blocking(move || admission::accept(request, &caller, &server)).await
    }
}

impl ganger_operator::Subscription for Subscription {
    async fn changed(&mut self) {
        let _ = self.state.changed().await;
    }
}

impl Scheduler for InProcess {
    type Subscription = Subscription;

    async fn submit(&self, job: JobSpec, key: String) -> Result<JobId, Error> {
        let accepted = self.accept(job, Some(key)).await?;
        // What is refused here is not the job's fault: its queue may yet be made or opened.
        let submit = move |controller: &mut Controller, now| {
            controller.submit(now, accepted).map_err(|error| match error.error {
                ErrorKind::Unavailable => error,
                _ => Error::conflict(error),
            })
        };
        self.term.controller.change_then(submit, |_, ids| Ok(ids[0])).await
    }

    async fn take_over(&self, job: JobSpec, key: String, remains: Remains) -> Result<JobId, Error> {
        let accepted = self.accept(job, Some(key)).await?;
        self.term
            .controller
            .commit(move |controller, now| controller.take_over(now, accepted, remains))
            .await
    }

    async fn find(&self, key: String) -> Result<Option<JobId>, Error> {
        let find = move |term: &Term, store: &StoreView| {
            history::requested(store, &term.server.account, &key).map_err(unavailable)
        };
        self.term.read(find).await
    }

    async fn live(&self, name: Option<Name>) -> Result<Vec<LiveJob>, Error> {
        let account = self.caller.name.clone();
        let live = self.term.controller.ask(move |thread| {
            let core = thread.controller.core();
            let describe = |job: &Job| {
                let record = job.record();
                if record.owner != account || record.run.ended.is_some() {
                    return None;
                }
                // Only the operator's jobs have both a key and an owner in the cluster.
                let key = record.key.clone()?;
                let cluster = job.plan().spec().kubernetes.as_ref()?;
                Some(LiveJob {
                    id: record.id,
                    key,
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
        let plan = self.term.plan(job).await?;
        Ok(plan.spec().clone())
    }

    async fn progress(&self, job: JobId) -> Result<Progress, Error> {
        self.term.view(job, |view| Ok(progress(view))).await
    }

    async fn indexes(&self, job: JobId, state: ReplicaState) -> Result<Vec<u32>, Error> {
        let read = self.term.read(move |term, store| {
            let record = history::find(store, &term.server.account, &job.into())?;
            let mut query = ReplicasQuery {
                state: Some(state),
                limit: Some(usize::MAX),
                ..ReplicasQuery::default()
            };
            let mut indexes = Vec::new();
            loop {
                let page = replicas::page(store, term.clock.now(), record.clone(), &query)?;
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
        let command = move |controller: &mut Controller, now| {
            let record = controller.core().job(job).map(|job| job.record().clone());
            let Some(record) = record.filter(|record| record.run.verdict.is_none()) else {
                return Ok(());
            };
            let command = match order {
                Order::Cancel => Command::Cancel { part: None, force: false },
                Order::Suspend => Command::Suspend,
                Order::Resume => Command::Resume,
                Order::SetPriority(priority) if priority == record.priority => return Ok(()),
                Order::SetPriority(priority) => Command::SetPriority(priority),
            };
            controller.command(now, &record, |_| Ok(command))
        };
        self.term.controller.commit(command).await
    }

    async fn resize(&self, job: JobId, spec: JobSpec) -> Result<(), Error> {
        let old = self.term.plan(job).await?;
        let accepted = self.accept(spec, None).await?;
        let plan = blocking(move || Ok(old.resized(accepted.plans[0].spec().clone()))).await?;
        let resize = move |controller: &mut Controller, now| {
            let record = controller.core().job(job).map(|job| job.record().clone());
            let record = record.ok_or_else(|| Error::conflict("it has ended"))?;
            controller.resize(now, &record, Arc::new(plan))
        };
        self.term.controller.commit(resize).await
    }

    fn subscribe(&self, job: JobId) -> Subscription {
        self.term.watchers.subscribe(job)
    }

    fn subscribe_to_all(&self) -> watch::Receiver<()> {
        self.term.watchers.subscribe_to_all()
    }

    async fn apply_queues(&self, mut queues: Vec<QueueSpec>) -> Result<(), Error> {
        let apply = move |controller: &mut Controller, now| {
            for new in &mut queues {
                if let Ok(Queue { spec: old, .. }) = controller.queue(&new.name) {
                    // What a cluster's Queue object cannot say stays as an admin has set it.
                    let QueueSpec {
                        parent,
                        weight,
                        precedence,
                        preemption,
                        allow_opt_out,
                        order,
                        closed,
                        guarantee,
                        ceiling,
                        ..
                    } = new.clone();
                    *new = QueueSpec {
                        parent,
                        weight,
                        precedence,
                        preemption,
                        allow_opt_out,
                        order,
                        closed,
                        guarantee,
                        ceiling,
                        ..old
                    };
                }
            }
            controller.apply_queues(now, queues)
        };
        self.term.controller.change_then(apply, |_, _| Ok(())).await
    }

    async fn queue(&self, name: Name) -> Result<Queue, Error> {
        self.term.controller.ask(move |thread| thread.controller.queue(&name)).await
    }

    async fn remove_queue(&self, name: Name) -> Result<(), Error> {
        let remove = move |controller: &mut Controller, now| controller.remove_queue(now, &name);
        self.term.controller.change_then(remove, |_, _| Ok(())).await
    }
}

fn progress(view: JobView) -> Progress {
    let job = view.job;
    let plan = job.plan();
    let tally = |task| {
        let counts = job.task_counts(task);
        let tally = Tally {
            succeeded: counts.succeeded,
            failed: counts.failed,
            failed_attempts: job.task_record(task).shared_failures,
            ..Tally::default()
        };
        (plan.task_name(task).clone(), tally)
    };
    let mut tasks: Vec<_> = plan.tasks().map(tally).collect();
    if let Some((core, _)) = view.live {
        for allocation in core.allocations_of(job) {
            let tally = &mut tasks[allocation.task.at()].1;
            match allocation.live().next() {
                Some(attempt) if attempt.is_stopping() => tally.stopping += 1,
                Some(attempt) if attempt.started.is_some() => tally.running += 1,
                Some(_) => tally.starting += 1,
                None => {}
            }
        }
    }
    let state = &job.record().run.policy_state;
    let restarts = Restarts {
        all: state.restarts,
        counted: state.counted_restarts,
        is_under_way: job.has_restart_under_way(),
    };
    Progress::of(view.summary(), restarts, tasks)
}
