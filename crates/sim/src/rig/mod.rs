//! The real controller, connected to the fake store and engine as the server connects it to real
//! ones.

mod parents;
mod succession;

use std::{fmt, sync::Arc};

use ganger_api::{self as api, Error};
use ganger_controller::{
    Accepted, AsWritten, Committed, Controller, ResourceChange, load, plan_rerun, unavailable,
};
use ganger_core::{
    ClockChange, Command, Effect, NodeCommand, Plan, Start, Submission, Time, Unplaced,
};
use ganger_spec::{Digest, Indexes, JobId, JobSpec, Name, QueueSpec, SnapshotId};
use ganger_store::StoreError;

use crate::{
    engine::{Engine, Phase},
    store::{CommitFault, FakeStore},
};

/// When every run begins, which is far enough from zero for the clock to jump back.
pub const EPOCH: Time = Time(1_000_000 * 1_000_000);

/// More steps than this without time passing are a livelock.
pub const STEPS_AT_ONCE: u32 = 2000;

/// What a client can ask of the controller.
#[derive(Debug, Clone)]
pub enum Request {
    Submit { spec: Box<JobSpec>, key: Option<String> },
    Command(JobId, Command),
    CancelReplicas(JobId, Name, Indexes),
    Update(JobId, api::JobUpdate),
    Resize(JobId, Box<JobSpec>),
    Retry(JobId, api::Retry),
    Remove(JobId),
    Queues(Vec<QueueSpec>),
    Node(Name, NodeCommand),
}

/// A controller with its engine and its store. Those two outlast the controller's crashes.
pub struct Rig {
    pub engine: Engine,
    pub store: FakeStore,
    /// The controller; `None` while it is down.
    pub controller: Option<Controller<FakeStore>>,
}

pub fn user() -> Name {
    Name::resembling("user")
}

/// The label `owner` says who submits a job.
pub fn owner_of(job: &JobSpec) -> Name {
    job.labels.get("owner").map_or_else(user, |name| Name::resembling(name))
}

/// A label stands for `--snapshot`, and its first letter for the contents.
pub const SNAPSHOT_LABEL: &str = "snapshot";

pub fn snapshot_of(spec: &JobSpec) -> Option<SnapshotId> {
    let letter = spec.labels.get(SNAPSHOT_LABEL)?.bytes().next()?;
    Some(SnapshotId { owner: owner_of(spec), digest: Digest([letter; 32]) })
}

impl Rig {
    pub fn new(engine: Engine) -> Self {
        Self { engine, store: FakeStore::default(), controller: None }
    }

    /// The controller, which is restored from the store if it is down.
    pub fn controller(&mut self) -> &mut Controller<FakeStore> {
        let store = &self.store;
        let now = self.engine.clock();
        let controller = self
            .controller
            .get_or_insert_with(|| Controller::open(store.clone(), now).expect("a sound store"));
        // A server checks the system's clock like this before each step.
        if controller.core().dates().skew() != self.engine.date_skew {
            controller.follow_clock(
                now,
                ClockChange { skew: self.engine.date_skew, steady_since: Time(0) },
            );
        }
        controller
    }

    /// The answer, which is the job if there is one, counts only if the next commit succeeds.
    pub fn request(&mut self, request: Request) -> Result<Option<JobId>, Error> {
        let now = self.engine.clock();
        let store = self.store.clone();
        let controller = self.controller();
        let job = match request {
            Request::Queues(specs) => return controller.apply_queues(now, specs).map(|_| None),
            Request::Node(name, command) => {
                return controller.node_command(now, &name, command).map(|_| None);
            }
            Request::Submit { spec, key } => {
                let owner = owner_of(&spec);
                let groups = spec.labels.get("group").cloned().into_iter().collect();
                let submission =
                    Submission { snapshot: snapshot_of(&spec), groups, ..Submission::bare(*spec) };
                let plans = vec![Arc::new(Plan::new(submission))];
                Ok(controller.submit(now, Accepted { plans, owner, namespace: user(), key })?[0])
            }
            Request::Command(id, command) => {
                let record = controller.find(&user(), &id.into())?;
                controller.command(now, &record, |_| Ok(command)).map(|()| id)
            }
            Request::CancelReplicas(id, task, indexes) => {
                let record = controller.find(&user(), &id.into())?;
                controller.cancel_replicas(now, &record, Some(&task), indexes, false).map(|()| id)
            }
            Request::Update(id, update) => {
                let record = controller.find(&user(), &id.into())?;
                let mut amendment = None;
                if !update.resources.is_empty() {
                    let job = controller.core().job(id).ok_or(Error::conflict("it has ended"))?;
                    let change = ResourceChange::of(job, update.task.as_ref())?;
                    amendment = Some(change.plan(&update.resources, &AsWritten)?);
                }
                controller.update(now, &user(), &record, update, amendment, None).map(|()| id)
            }
            Request::Resize(id, spec) => {
                let record = controller.find(&user(), &id.into())?;
                let plan = load::plan(&store, id).map_err(unavailable)?.resized(*spec);
                controller.resize(now, &record, Arc::new(plan)).map(|()| id)
            }
            Request::Retry(id, request) => {
                let record = ganger_controller::history::find(&store, &user(), &id.into())?;
                let rerun = plan_rerun(&store, record, &request, &AsWritten)?;
                controller.retry(now, rerun, None).map(|()| id)
            }
            Request::Remove(id) => {
                let record = controller.find(&user(), &id.into())?;
                controller.remove(&record).map(|()| id)
            }
        };
        job.map(Some)
    }

    /// Takes a step and commits it. Panics if the core's indexes then disagree with its records.
    pub fn commit(&mut self) -> Result<Committed, StoreError> {
        let now = self.engine.clock();
        let committed = self.controller().commit(now, |_| false)?;
        if let Err(difference) = self.controller().core().check_invariants() {
            panic!("{difference}");
        }
        Ok(committed)
    }

    /// Commits, with this fault if there is one. A commit with nothing to write does not meet the
    /// fault.
    pub fn commit_despite(&mut self, fault: Option<CommitFault>) -> Result<Committed, StoreError> {
        self.controller().store().next_fault = fault;
        let committed = self.commit();
        self.controller().store().next_fault = None;
        committed
    }

    /// The job as a client would see it; `None` if there is no such job.
    pub fn job(&mut self, id: JobId) -> Option<api::Job> {
        let now = self.engine.clock();
        self.controller().summary(now, id).ok()
    }

    /// The engine's next event or the controller's next deadline, by the true clock.
    pub fn next_event(&self) -> Option<Time> {
        self.engine.next_event().into_iter().chain(self.next_deadline()).min()
    }

    fn next_deadline(&self) -> Option<Time> {
        let deadline = self.controller.as_ref()?.next_deadline()?;
        Some(self.engine.now + deadline.since(self.engine.clock()))
    }

    /// An effect in words, unless it is only bookkeeping.
    pub fn describe(&self, effect: &Effect) -> Option<String> {
        let known = |id| {
            self.engine
                .held
                .get(id)
                .map_or("an unknown attempt".into(), |held| Label(&held.start).to_string())
        };
        match effect {
            Effect::Start(start) => {
                let awaits_gang =
                    start.placing.as_ref().is_some_and(|placing| placing.awaits_gang.is_some());
                let again = match self.engine.held.get(&start.attempt).map(|held| &held.phase) {
                    Some(Phase::AwaitsGang(_)) if !awaits_gang => {
                        return Some(format!("let {} go on {}", Label(start), start.node));
                    }
                    Some(Phase::Oversized) => " (resized)",
                    Some(_) => " (already known)",
                    None => "",
                };
                let place = if start.allocation.0 == start.attempt.0 { "on" } else { "ahead, on" };
                let gpus = start.devices.iter().map(|id| format!(" gpu{id}")).collect::<String>();
                let verdict = start
                    .verdict
                    .map(|verdict| format!(" after {}", verdict.as_str()))
                    .unwrap_or_default();
                let granted = start.is_limited_to_memory.then(|| format!(" with {}", start.memory));
                let granted = granted.unwrap_or_default();
                let node = &start.node;
                Some(format!(
                    "start {} {place} {node}{gpus}{granted}{verdict}{again}",
                    Label(start)
                ))
            }
            Effect::Stop(id, stop) => Some(format!("stop {} within {}", known(id), stop.grace)),
            Effect::AskForNodes(unplaced) => {
                let mut line = String::from("ask for nodes:");
                for Unplaced { like, count } in unplaced {
                    line += &format!(" {count} of {}/{}", like.job, like.plan.task_name(like.task));
                }
                Some(if unplaced.is_empty() { line + " none" } else { line })
            }
            Effect::Withdraw(id) => Some(format!("withdraw {}", known(id))),
            Effect::AskEviction(request) => {
                let attempts = request.victims.iter().flat_map(|victim| &victim.attempts);
                Some(format!("ask to evict {}", Vec::from_iter(attempts.map(known)).join(" ")))
            }
            Effect::Resized { job, .. } => Some(format!("resize the objects of job {job}")),
            Effect::ReadItems(request) => {
                Some(format!("read the items of {}", known(&request.attempt)))
            }
            Effect::Release { job, .. } => Some(format!("release job {job}")),
            Effect::SyncLog { job, .. } if self.engine.logs.unsynced.contains(job) => {
                Some(format!("sync the log of job {job}"))
            }
            Effect::SyncLog { .. } | Effect::Forget(_) | Effect::Resync => None,
        }
    }
}

/// An attempt, displayed as `JOB/TASK/INDEX#ATTEMPT`.
pub struct Label<'a>(pub &'a Start);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Start { job, plan, task, index, number, .. } = self.0;
        write!(f, "{job}/{}/{index}#{number}", plan.task_name(*task))
    }
}

/// A state's name, as the API spells it.
pub fn state_name(state: api::JobState) -> &'static str {
    match state {
        api::JobState::Pending => "pending",
        api::JobState::Running => "running",
        api::JobState::Suspended => "suspended",
        api::JobState::Finishing => "finishing",
        api::JobState::Succeeded => "succeeded",
        api::JobState::Failed => "failed",
        api::JobState::Cancelled => "cancelled",
    }
}
