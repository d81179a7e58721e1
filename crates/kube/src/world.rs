//! What the engine's tasks share. They all run on one thread, and hold no borrow across a wait.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use ganger_engine::{AttemptId, Effect, Report, log};
use ganger_spec::{JobId, Span};
use rustc_hash::FxHashMap;
use serde_json::Value;
use tokio::{
    sync::{Mutex, Notify, watch},
    task::spawn_local,
};

use crate::{api::Api, attempt::Attempt, build::Layout, engine::Setup, nodes::Nodes};

pub struct World {
    pub setup: Setup,
    pub api: Api,
    pub nodes: RefCell<Nodes>,
    pub attempts: RefCell<BTreeMap<AttemptId, Rc<Attempt>>>,
    jobs: RefCell<FxHashMap<JobId, Rc<JobSite>>>,
    is_blind: Cell<bool>,
    outbox: RefCell<Vec<Report>>,
    pub has_news: Notify,
}

#[derive(Default)]
pub struct JobSite {
    pub made: Mutex<Made>,
    pub layout: OnceCell<Layout>,
    /// Members of gangs whose pods do not exist yet. No member starts while there are any.
    pub missing: watch::Sender<usize>,
}

/// What is known to exist for a job beyond its pods.
#[derive(Default)]
pub struct Made {
    /// An owner reference to its anchor.
    pub anchor: Option<Value>,
    pub has_job_objects: bool,
}

impl World {
    pub fn new(setup: Setup, api: Api) -> Rc<Self> {
        let (nodes, attempts, jobs, is_blind, outbox, has_news) = Default::default();
        Rc::new(Self { setup, api, nodes, attempts, jobs, is_blind, outbox, has_news })
    }

    pub fn site(&self, job: JobId) -> Rc<JobSite> {
        Rc::clone(self.jobs.borrow_mut().entry(job).or_default())
    }

    /// For a job that is not live, whose last pod has gone.
    pub fn forget_site(&self, job: JobId) {
        let mut jobs = self.jobs.borrow_mut();
        if jobs.get(&job).is_some_and(|site| Rc::strong_count(site) == 1) {
            jobs.remove(&job);
        }
    }

    pub fn attempt(&self, id: AttemptId) -> Option<Rc<Attempt>> {
        self.attempts.borrow().get(&id).cloned()
    }

    pub fn tell(&self, report: Report) {
        self.outbox.borrow_mut().push(report);
        self.has_news.notify_one();
    }

    /// Attempts come before nodes, so that a node's return finds what ended meanwhile known.
    pub fn take_reports(&self) -> Vec<Report> {
        let mut reports = self.outbox.take();
        if !self.is_blind.get() {
            reports.extend(self.nodes.borrow_mut().reports());
        }
        reports
    }

    pub fn set_blind(&self, is_blind: bool) {
        match (self.is_blind.replace(is_blind), is_blind) {
            (false, true) => self.tell(Report::Blind),
            (true, false) => self.resync(),
            _ => {}
        }
    }

    pub fn is_blind(&self) -> bool {
        self.is_blind.get()
    }

    fn resync(&self) {
        let known: Vec<_> =
            self.attempts.borrow().values().filter_map(|it| it.last_report()).collect();
        self.outbox
            .borrow_mut()
            .extend(known.into_iter().chain(self.is_blind().then_some(Report::Blind)));
        self.nodes.borrow_mut().touch_all();
        self.has_news.notify_one();
    }

    pub fn apply(self: &Rc<Self>, effect: Effect) {
        let (id, grace) = match effect {
            Effect::Start(start) => return Attempt::order(self, start),
            Effect::Stop(id, stop) => (id, stop.grace),
            // Nothing is started ahead here, so this is only ever about an attempt that is unknown.
            Effect::Withdraw(id) if self.attempt(id).is_some() => return,
            Effect::Withdraw(id) => return self.tell(Report::Withdrawn(id)),
            Effect::Forget(id) => return self.attempt(id).iter().for_each(|it| it.forget()),
            Effect::Resync => return self.resync(),
            Effect::Release { job, run } => {
                return drop(spawn_local(Rc::clone(self).release(job, run)));
            }
            Effect::SyncLog { job, run } => {
                return drop(spawn_local(Rc::clone(self).sync_log(job, run)));
            }
        };
        match self.attempt(id) {
            Some(attempt) => attempt.stop(grace),
            None => self.tell(Report::Withdrawn(id)),
        }
    }

    async fn release(self: Rc<Self>, job: JobId, run: u32) {
        let site = self.site(job);
        // A retry of the job waits here, rather than use objects that are on their way out.
        let mut made = site.made.lock().await;
        let own: Vec<_> =
            self.attempts.borrow().values().filter(|it| it.job == job).cloned().collect();
        // The core has given up on any that are still there.
        own.iter().for_each(|attempt| attempt.stop(Span::ZERO));
        let pods_gone = futures_util::future::join_all(own.iter().map(|it| it.until_pod_is_gone()));
        let is_known_bare = made.has_job_objects && made.anchor.is_none();
        if !is_known_bare {
            for (_, anchor) in self.anchors(Some(job)).await.unwrap_or_default() {
                self.drop_anchor(&anchor).await;
            }
        }
        *made = Made::default();
        drop(made);
        pods_gone.await;
        drop((own, site));
        self.forget_site(job);
        self.tell(Report::Released { job, run });
    }

    async fn sync_log(self: Rc<Self>, job: JobId, run: u32) {
        let log_dir = self.setup.log_dir.clone();
        let outcome = match ganger_blocking::run(move || log::sync(&log_dir, job)).await {
            Ok(synced) => synced.map_err(|error| error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        self.tell(Report::LogSynced { job, run, outcome });
    }

    /// Removes what earlier controllers made for jobs that have ended.
    pub async fn sweep(self: Rc<Self>, anchors: Vec<(Option<JobId>, Value)>) {
        let is_left_over =
            |job: &Option<JobId>| job.is_some_and(|job| !self.setup.live_jobs.contains(&job));
        for (_, anchor) in anchors.iter().filter(|(job, _)| is_left_over(job)) {
            self.drop_anchor(anchor).await;
        }
    }
}
