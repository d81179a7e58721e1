//! The controller's thread: gather inputs, commit, then act and answer.

use std::{
    mem,
    ops::ControlFlow,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use ganger_api::Error;
use ganger_controller::Committed;
use ganger_core::{Change, Effect, Report, Time};
use ganger_engine::{Clock, RunningEngine, log};
use ganger_services::service::Call;
use ganger_spec::{JobId, Span};
use ganger_store::{Leadership, Store, StoreError};
use tokio::sync::mpsc::UnboundedSender;

use super::{FileDeleter, Timeline};
use crate::{
    access::Keyring,
    metrics::{LoadHistory, Metered},
    server_state::ServerState,
    watchers::{RunStatus, Watchers},
};

/// The controller, on whichever store the server has.
pub type Controller = ganger_controller::Controller<Metered<Box<dyn Store>>>;

/// How many inputs share one commit.
const INPUTS_PER_STEP: usize = 256;
/// How long to leave a store alone after it has failed.
const OUTAGE_BACKOFF: Span = Span::secs(1);
/// Freeing a larger file's blocks takes long enough to be left to another thread.
const QUICK_TO_DELETE: u64 = 1 << 20;

/// A change of the system's clock by at least this much is worth a warning.
const NOTABLE_CLOCK_CHANGE: Span = Span::secs(10);

/// Runs after the commit, or is told why there was none.
pub type Answer = Box<dyn FnOnce(Result<&mut ControllerThread, Error>) + Send>;

/// Runs before the commit. It returns `None` if the request has been refused already.
type Request = Box<dyn FnOnce(Result<&mut ControllerThread, Error>) -> Option<Answer> + Send>;

/// What the controller's thread is sent. One step takes all that have gathered.
pub enum Input {
    Reports(Vec<Report>),
    Change(Request),
    Question(Answer),
    Stop,
}

/// All that lives on the controller's thread during one term as leader.
///
/// Each step gives the controller the inputs that have gathered, and commits what they changed.
/// Only then does the engine get its effects, a request its answer or a subscriber its signal, so
/// nothing outside ever sees a change that is not stored. If the commit fails, the controller is
/// restored from the store, as after a crash.
pub struct ControllerThread {
    pub controller: Controller,
    pub engine: Box<dyn RunningEngine>,
    pub clock: Clock,
    pub timeline: Timeline,
    pub outage: Option<Outage>,
    pub load_history: LoadHistory,
    server: Arc<ServerState>,
    subscribers: Subscribers,
    deleter: FileDeleter,
    /// `None` if there can be no rival.
    leadership: Option<Arc<Leadership>>,
    is_ending: bool,
}

/// The parts of the server that are told what has been committed.
pub struct Subscribers {
    pub watchers: Arc<Watchers>,
    pub keyring: Arc<Keyring>,
    pub balancer_calls: UnboundedSender<Call>,
}

/// The state after a failed commit. The engine keeps what it has reported until that is stored, so
/// waiting loses nothing.
pub struct Outage {
    pub error: StoreError,
    retry_at: Time,
    /// The controller has been restored from the store, and can be used.
    recovered: bool,
}

impl ControllerThread {
    pub fn new(
        server: Arc<ServerState>,
        timeline: Timeline,
        controller: Controller,
        engine: Box<dyn RunningEngine>,
        deleter: FileDeleter,
        subscribers: Subscribers,
        leadership: Option<Arc<Leadership>>,
    ) -> Self {
        let clock = timeline.clock;
        subscribers.keyring.replace(controller.tokens());
        Self {
            controller,
            engine,
            clock,
            timeline,
            outage: None,
            load_history: LoadHistory::new(clock.now()),
            server,
            subscribers,
            deleter,
            leadership,
            is_ending: false,
        }
    }

    /// Makes the present step the last, so that nothing is committed after it.
    pub fn end_term(&mut self) {
        self.is_ending = true;
    }

    /// Puts the controller's tokens in force. It is called only straight after a commit or a
    /// recovery, when the controller holds nothing that is not stored.
    pub fn publish_tokens(&self) {
        self.subscribers.keyring.replace(self.controller.tokens());
    }

    /// Hears what happened while no server ran, before any deadline is acted on or any request
    /// is taken. A job that finished in time must not time out for having been reported late.
    pub fn catch_up(&mut self, inputs: &Receiver<Input>, timeout: Duration) -> ControlFlow<()> {
        self.engine.apply(vec![Effect::Resync]);
        self.step(inputs.recv_timeout(timeout).into_iter().collect())
    }

    /// Takes steps until the term ends.
    pub fn run(&mut self, inputs: &Receiver<Input>) {
        loop {
            let deadline = match &self.outage {
                Some(outage) => Some(outage.retry_at),
                None => self.controller.next_deadline(),
            };
            let wait = deadline.map_or(Duration::MAX, |due| due.since(self.clock.now()).into());
            let first = match inputs.recv_timeout(wait) {
                Ok(input) => Some(input),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let batch = first.into_iter().chain(inputs.try_iter()).take(INPUTS_PER_STEP);
            if self.step(batch.collect()).is_break() {
                return;
            }
        }
    }

    /// Whether another controller may lead, so that nothing that this one knows can be relied on.
    fn is_deposed(&self) -> bool {
        let is_fenced =
            self.outage.as_ref().is_some_and(|outage| outage.error == StoreError::Fenced);
        self.leadership.as_ref().is_some_and(|leadership| is_fenced || !leadership.is_held())
    }

    fn step(&mut self, inputs: Vec<Input>) -> ControlFlow<()> {
        if self.is_deposed() {
            return ControlFlow::Break(());
        }
        let _span = tracing::debug_span!("step", inputs = inputs.len()).entered();
        self.load_history.before_step(self.clock.now(), &self.controller);
        let may_retry =
            self.outage.as_ref().is_none_or(|outage| outage.retry_at <= self.clock.now());
        if may_retry && let Some(outage) = self.outage.take_if(|outage| !outage.recovered) {
            self.fail(outage.error);
        }
        self.follow_clock();
        let mut flow = ControlFlow::Continue(());
        let mut answers = Vec::new();
        let mut questions = Vec::new();
        for input in inputs {
            match input {
                // The recovered core asks for them all again.
                Input::Reports(_) if self.outage.is_some() => {}
                Input::Reports(reports) => {
                    let now = self.clock.now();
                    for report in reports {
                        self.controller.report(now, report);
                    }
                }
                Input::Change(change) => answers.extend(change(self.usable())),
                Input::Question(question) => questions.push(question),
                Input::Stop => flow = ControlFlow::Break(()),
            }
        }
        // During an outage the store is left alone, unless a request waits for its change.
        if (may_retry || !answers.is_empty())
            && self.usable().is_ok()
            && let Err(error) = self.commit()
        {
            for answer in answers.drain(..) {
                answer(Err(error.clone()));
            }
        }
        if self.is_deposed() {
            return ControlFlow::Break(());
        }
        for answer in answers.into_iter().chain(questions) {
            answer(self.usable());
        }
        if self.is_ending { ControlFlow::Break(()) } else { flow }
    }

    /// Stores what the controller has decided, and then carries it out.
    fn commit(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        let watchers = &self.subscribers.watchers;
        let committed =
            match self.controller.commit(self.clock.now(), |job| watchers.is_watched(job)) {
                Ok(committed) => committed,
                Err(error) => {
                    let refusal = Error::unavailable(&error);
                    self.fail(error);
                    return Err(refusal);
                }
            };
        let duration = began.elapsed();
        // The next leader carries out what is stored.
        if self.is_deposed() {
            return Ok(());
        }
        tracing::debug!(
            changes = committed.changes.len(),
            effects = committed.effects.len(),
            ?duration,
            "committed"
        );
        self.server.metrics.count(&committed.changes, duration);
        self.outage = None;
        self.carry_out(committed);
        Ok(())
    }

    /// Tells the controller if the system's clock has been set. If the commit fails, the next step
    /// finds the same change again.
    fn follow_clock(&mut self) {
        let stored = self.controller.core().dates().skew();
        if self.usable().is_ok()
            && let Some(change) = self.timeline.check(stored)
        {
            self.controller.follow_clock(self.clock.now(), change);
            let size = Span::micros(change.skew.0.abs_diff(stored.0));
            if size >= NOTABLE_CLOCK_CHANGE {
                let way = if change.skew > stored { "ahead" } else { "back" };
                self.server.warn(format!(
                    "the system's clock was set {way} by {}; dates and schedules follow it",
                    size.rough()
                ));
            }
        }
    }

    /// Fails while the controller holds changes that a failed commit has not stored.
    fn usable(&mut self) -> Result<&mut Self, Error> {
        match &self.outage {
            Some(outage) if !outage.recovered => Err(Error::unavailable(&outage.error)),
            _ => Ok(self),
        }
    }

    fn carry_out(&mut self, mut committed: Committed) {
        self.deleter.delete_unused(&committed);
        if !committed.effects.is_empty() {
            self.engine.apply(mem::take(&mut committed.effects));
        }
        self.wake_watchers(&committed);
        for call in committed.calls {
            let _ = self.subscribers.balancer_calls.send(call);
        }
        for job in committed.removed {
            self.delete_log(job);
            self.engine.discard(job);
        }
    }

    fn wake_watchers(&self, committed: &Committed) {
        let watchers = &self.subscribers.watchers;
        let changed = committed.changes.iter().filter_map(|change| match change {
            Change::Job(record) => Some((record.id, RunStatus::of(&record.run))),
            Change::Heard { job, run, .. } => Some((*job, RunStatus::Live(*run))),
            _ => None,
        });
        let removed = committed.removed.iter().map(|job| (*job, RunStatus::Unknown));
        watchers.changed(changed.chain(removed));
        if committed.changes.iter().any(|change| matches!(change, Change::Node(..))) {
            watchers.node_changed();
        }
        if committed.parents_changed {
            watchers.parents_changed();
        }
        if committed.webhooks_changed {
            watchers.webhooks_changed();
        }
    }

    /// Begins or prolongs an outage, and tries to restore the controller from the store.
    fn fail(&mut self, error: StoreError) {
        let now = self.clock.now();
        tracing::warn!("cannot commit: {error}");
        let retry_at = now + OUTAGE_BACKOFF;
        self.outage = Some(Outage { error, retry_at, recovered: false });
        if self.is_deposed() {
            return;
        }
        match self.controller.recover(now) {
            Ok(()) => {
                if let Some(outage) = &mut self.outage {
                    outage.recovered = true;
                }
                tracing::debug!("restored the controller from the store");
                // A commit that failed may have been stored all the same.
                self.publish_tokens();
            }
            Err(error) => self.outage = Some(Outage { error, retry_at, recovered: false }),
        }
        self.subscribers.watchers.wake_all();
    }

    fn delete_log(&self, job: JobId) {
        let Some(file) = log::remove(&self.server.log_dir, job) else { return };
        if file.metadata().is_ok_and(|found| found.len() > QUICK_TO_DELETE) {
            let _ = std::thread::Builder::new().spawn(move || drop(file));
        }
    }
}
