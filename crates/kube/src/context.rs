//! What the engine's tasks share.

use std::{
    cell::{Cell, OnceCell, RefCell},
    path::PathBuf,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use ganger_engine::{AllocationId, Clock, MayAct, Plan, Report, Tenure};
use ganger_spec::{JobId, TaskIx};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};

use crate::{
    api::{Api, RateLimit},
    build::Layout,
    cluster::Cluster,
    gang_progress::GangProgress,
    neighbours::Neighbours,
    nodes::Nodes,
    objects::Objects,
    placeholders::Placeholders,
};

/// What the engine is started with, for one term.
pub struct Setup {
    pub cluster: Arc<Cluster>,
    pub log_dir: PathBuf,
    pub clock: Clock,
    /// Tells this store's pods from those of another Ganger.
    pub installation: String,
    /// The jobs that were live when the term began.
    pub live_jobs: Vec<JobId>,
    pub may_act: MayAct,
    pub tenure: Arc<Tenure>,
}

/// The connection to the cluster, what is known of nodes and jobs, and the reports that wait to be
/// sent.
///
/// All of the engine's tasks run on one thread, and none holds a borrow across an `await`. Nothing
/// here is stored: the next engine reads it all from the cluster again.
pub struct Context {
    pub setup: Setup,
    pub api: Api,
    pub nodes: RefCell<Nodes>,
    pub neighbours: RefCell<Neighbours>,
    pub placeholders: Placeholders,
    /// The API server cannot be reached, so deadlines that depend on seeing a pod must wait.
    pub is_blind: Cell<bool>,
    /// Bounds the look-ups of why pods have not started, of which there may be thousands.
    pub delay_lookups: RateLimit,
    /// Wakes the task that calls [`Self::take_reports`].
    pub has_reports: Notify,
    jobs: RefCell<FxHashMap<JobId, Rc<JobState>>>,
    outbox: RefCell<Vec<Report>>,
}

/// What the attempts of one job share.
#[derive(Default)]
pub struct JobState {
    /// The lock is held while the job's objects are created or removed.
    pub created: Mutex<Created>,
    pub layout: OnceCell<Layout>,
    /// How many pods of the job's gangs do not exist yet. No gang starts while there are any.
    pub missing_pods: watch::Sender<usize>,
    pub gang_progress: GangProgress,
    /// The replicas whose pods' own gates have been lifted, and that have not run since. If one
    /// needs another pod to get its room, that pod is not gated again.
    pub let_through: RefCell<FxHashSet<(TaskIx, u32)>>,
    /// The starts of its gangs that have been let go. The lock is held while one is.
    pub gangs_let_go: Mutex<Vec<AllocationId>>,
    /// The restarts within live pods that count towards a limit: each task's, and the job's.
    pub restarts: RefCell<FxHashMap<Option<TaskIx>, u32>>,
}

/// What is known to exist for a job beyond its pods.
#[derive(Default)]
pub struct Created {
    /// An owner reference to the job's anchor.
    pub anchor: Option<Value>,
    pub has_job_objects: bool,
    /// The job's latest plan, if it has been resized. A start that is under way may have an older one.
    pub resized_plan: Option<Arc<Plan>>,
}

impl Context {
    pub fn new(setup: Setup, api: Api) -> Self {
        Self {
            setup,
            api,
            nodes: RefCell::default(),
            neighbours: RefCell::default(),
            placeholders: Placeholders::default(),
            is_blind: Cell::new(false),
            delay_lookups: RateLimit::new(Duration::from_millis(500), 10),
            has_reports: Notify::new(),
            jobs: RefCell::default(),
            outbox: RefCell::default(),
        }
    }

    pub fn objects(&self) -> Objects<'_> {
        Objects { api: &self.api, installation: &self.setup.installation }
    }

    pub fn job_state(&self, job: JobId) -> Rc<JobState> {
        Rc::clone(self.jobs.borrow_mut().entry(job).or_default())
    }

    /// Drops the job's state, unless an attempt still has it.
    pub fn forget_job(&self, job: JobId) {
        let mut jobs = self.jobs.borrow_mut();
        if jobs.get(&job).is_some_and(|state| Rc::strong_count(state) == 1) {
            jobs.remove(&job);
        }
    }

    /// Queues a report for the core.
    pub fn report(&self, report: Report) {
        self.outbox.borrow_mut().push(report);
        self.has_reports.notify_one();
    }

    /// Attempts come before nodes, so that the core knows what ended on a node before it hears of
    /// the node's return.
    pub fn take_reports(&self) -> Vec<Report> {
        let mut reports = self.outbox.take();
        if !self.is_blind.get() {
            reports.extend(self.nodes.borrow_mut().reports());
        }
        reports
    }
}
