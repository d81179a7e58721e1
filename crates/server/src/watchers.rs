//! Wakes the requests that wait on a job or a node. A waiter is an entry here, never a thread.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
};

use ganger_core::Run;
use ganger_spec::JobId;
use tokio::sync::watch;

#[derive(Default)]
pub struct Watchers {
    jobs: Mutex<HashMap<JobId, Signals>>,
    /// The runs that were live at their last commit, of jobs that have changed in this term.
    live: Mutex<HashMap<JobId, u32>>,
    any_job: watch::Sender<()>,
    any_node: watch::Sender<()>,
    any_standing: watch::Sender<()>,
    any_webhook: watch::Sender<()>,
}

/// What a commit made of a job's latest run. It spares a waiter a question to the controller.
#[derive(Clone, Copy, Default)]
pub enum News {
    Live(u32),
    Ended(u32),
    #[default]
    Unknown,
}

impl News {
    pub fn of(run: &Run) -> Self {
        if run.ended.is_some() { Self::Ended(run.number) } else { Self::Live(run.number) }
    }
}

#[derive(Default)]
struct Signals {
    state: watch::Sender<News>,
    output: watch::Sender<()>,
    subscriptions: usize,
}

/// Subscribe first and look second, and no change can fall in between. While one exists, its
/// job does not expire.
pub struct Subscription {
    watchers: Arc<Watchers>,
    job: JobId,
    pub state: watch::Receiver<News>,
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
        let (state, output) = (signals.state.subscribe(), signals.output.subscribe());
        Subscription { watchers: Arc::clone(self), job, state, output }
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

    pub fn subscribe_to_standing(&self) -> watch::Receiver<()> {
        self.any_standing.subscribe()
    }

    pub fn standing_changed(&self) {
        self.any_standing.send_replace(());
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

    /// `None` if it has ended, or is not known.
    pub fn live_run(&self, job: JobId) -> Option<u32> {
        self.live().get(&job).copied()
    }

    pub fn changed(&self, changed: impl Iterator<Item = (JobId, News)>) {
        let (jobs, mut live) = (self.jobs(), self.live());
        for (job, news) in changed {
            match news {
                News::Live(run) => live.insert(job, run),
                _ => live.remove(&job),
            };
            jobs.get(&job).into_iter().for_each(|signals| _ = signals.state.send_replace(news));
            self.any_job.send_replace(());
        }
    }

    pub fn wrote_output(&self, job: JobId) {
        self.jobs().get(&job).into_iter().for_each(|signals| signals.output.send_replace(()));
    }

    /// For when it is not known what has changed.
    pub fn wake_all(&self) {
        self.live().clear();
        self.jobs().values().for_each(|signals| _ = signals.state.send_replace(News::Unknown));
        self.any_job.send_replace(());
        self.node_changed();
        self.standing_changed();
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
