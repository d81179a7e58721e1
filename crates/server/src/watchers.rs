//! Wakes the requests that wait on a job or a node. A waiter is an entry here, never a thread.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use ganger_core::Run;
use ganger_spec::JobId;
use tokio::sync::watch;

/// The channels on which requests wait for a change. The controller's thread signals them after
/// each commit, and never waits for a subscriber.
#[derive(Default)]
pub struct Watchers {
    jobs: Mutex<HashMap<JobId, Signals>>,
    /// The runs that were live at their last commit, of jobs that have changed in this term.
    live: Mutex<HashMap<JobId, u32>>,
    any_job: watch::Sender<()>,
    any_node: watch::Sender<()>,
    any_parent: watch::Sender<()>,
    any_webhook: watch::Sender<()>,
}

/// What a commit made of a job's latest run. It spares a waiter a question to the controller.
#[derive(Clone, Copy, Default)]
pub enum RunStatus {
    /// The run with this number goes on.
    Live(u32),
    /// The run with this number has ended.
    Ended(u32),
    /// The waiter has to ask.
    #[default]
    Unknown,
}

impl RunStatus {
    pub fn of(run: &Run) -> Self {
        if run.ended.is_some() { Self::Ended(run.number) } else { Self::Live(run.number) }
    }
}

#[derive(Default)]
struct Signals {
    state: watch::Sender<RunStatus>,
    output: watch::Sender<()>,
    subscriptions: usize,
}

/// The changes to one job. A caller that subscribes first and looks second misses none. While a
/// subscription exists, its job does not expire.
pub struct Subscription {
    watchers: Arc<Watchers>,
    job: JobId,
    pub state: watch::Receiver<RunStatus>,
    pub output: watch::Receiver<()>,
}

impl Watchers {
    fn jobs(&self) -> MutexGuard<'_, HashMap<JobId, Signals>> {
        self.jobs.lock().expect("nothing panics under this lock")
    }

    fn live(&self) -> MutexGuard<'_, HashMap<JobId, u32>> {
        self.live.lock().expect("nothing panics under this lock")
    }

    pub fn subscribe(self: &Arc<Self>, job: JobId) -> Subscription {
        let mut jobs = self.jobs();
        let signals = jobs.entry(job).or_default();
        signals.subscriptions += 1;
        Subscription {
            watchers: Arc::clone(self),
            job,
            state: signals.state.subscribe(),
            output: signals.output.subscribe(),
        }
    }

    pub fn subscribe_to_all(&self) -> watch::Receiver<()> {
        self.any_job.subscribe()
    }

    pub fn subscribe_to_nodes(&self) -> watch::Receiver<()> {
        self.any_node.subscribe()
    }

    pub fn node_changed(&self) {
        self.any_node.send_replace(());
    }

    pub fn subscribe_to_parents(&self) -> watch::Receiver<()> {
        self.any_parent.subscribe()
    }

    pub fn parents_changed(&self) {
        self.any_parent.send_replace(());
    }

    pub fn subscribe_to_webhooks(&self) -> watch::Receiver<()> {
        self.any_webhook.subscribe()
    }

    pub fn webhooks_changed(&self) {
        self.any_webhook.send_replace(());
    }

    pub fn is_watched(&self, job: JobId) -> bool {
        self.jobs().contains_key(&job)
    }

    /// The number of the job's live run, or `None` if the job has ended or is not known.
    pub fn live_run(&self, job: JobId) -> Option<u32> {
        self.live().get(&job).copied()
    }

    pub fn changed(&self, changed: impl Iterator<Item = (JobId, RunStatus)>) {
        let jobs = self.jobs();
        let mut live = self.live();
        for (job, status) in changed {
            match status {
                RunStatus::Live(run) => live.insert(job, run),
                _ => live.remove(&job),
            };
            if let Some(signals) = jobs.get(&job) {
                signals.state.send_replace(status);
            }
            self.any_job.send_replace(());
        }
    }

    pub fn wrote_output(&self, job: JobId) {
        if let Some(signals) = self.jobs().get(&job) {
            signals.output.send_replace(());
        }
    }

    /// Has every waiter look again, when it is not known what has changed.
    pub fn wake_all(&self) {
        self.live().clear();
        for signals in self.jobs().values() {
            signals.state.send_replace(RunStatus::Unknown);
        }
        self.any_job.send_replace(());
        self.node_changed();
        self.parents_changed();
        self.webhooks_changed();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut jobs = self.watchers.jobs();
        let signals = jobs.get_mut(&self.job).expect("it stays while it has subscriptions");
        signals.subscriptions -= 1;
        if signals.subscriptions == 0 {
            jobs.remove(&self.job);
        }
    }
}
