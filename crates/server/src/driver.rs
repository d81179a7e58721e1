//! The controller's thread: gather inputs, commit, then act and answer.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use ganger_api::Error;
use ganger_controller::{Committed, Controller};
use ganger_core::{Change, Effect, Report, Time};
use ganger_engine::{Clock, RunningEngine, log};
use ganger_services::service::Call;
use ganger_spec::{JobId, Span};
use ganger_store::{Leadership, Store, StoreError};
use tokio::sync::mpsc::UnboundedSender;

use crate::{
    access::Keyring,
    app::App,
    chart::Chart,
    host::Host,
    meter::Metered,
    sweeper::Sweeper,
    timeline::Timeline,
    watchers::{News, Watchers},
};

pub type Control = Controller<Metered<Box<dyn Store>>>;

/// How many inputs share one commit.
const INPUTS_PER_STEP: usize = 256;
/// How long to leave a store alone after it has failed.
const RETRY_AFTER: Span = Span::secs(1);
/// Freeing a larger file's blocks takes long enough to be left to another thread.
const QUICK_TO_DELETE: u64 = 1 << 20;

const NOTABLE_CLOCK_CHANGE: Span = Span::secs(10);

/// Runs after the commit, or is told why there was none.
pub type Answer = Box<dyn FnOnce(Result<&mut Driver, Error>) + Send>;

/// Runs before the commit. It has no answer left to give if it was refused.
type Request = Box<dyn FnOnce(Result<&mut Driver, Error>) -> Option<Answer> + Send>;

pub enum Input {
    Reports(Vec<Report>),
    Change(Request),
    Question(Answer),
    Stop,
}

pub struct Driver {
    pub control: Control,
    pub engine: Box<dyn RunningEngine>,
    pub clock: Clock,
    pub outage: Option<Outage>,
    pub chart: Chart,
    host: Arc<Host>,
    watchers: Arc<Watchers>,
    keyring: Arc<Keyring>,
    sweeper: Sweeper,
    calls: UnboundedSender<Call>,
    /// `None` if there can be no rival.
    leadership: Option<Arc<Leadership>>,
    pub timeline: Timeline,
    is_ending: bool,
}

/// The last commit failed. The engine keeps what it has reported until that is stored, so
/// waiting loses nothing.
pub struct Outage {
    pub error: StoreError,
    retry_at: Time,
    /// The controller has been restored from the store, and can be used.
    recovered: bool,
}

impl Driver {
    pub fn new(
        app: &App,
        timeline: Timeline,
        control: Control,
        engine: Box<dyn RunningEngine>,
        sweeper: Sweeper,
        calls: UnboundedSender<Call>,
        leadership: Option<Arc<Leadership>>,
    ) -> Self {
        let (watchers, keyring) = (Arc::clone(&app.watchers), Arc::clone(&app.keyring));
        let (clock, host) = (app.clock, Arc::clone(&app.host));
        keyring.replace(control.tokens());
        Self {
            control,
            engine,
            clock,
            outage: None,
            watchers,
            keyring,
            chart: Chart::new(clock.now()),
            host,
            sweeper,
            calls,
            leadership,
            timeline,
            is_ending: false,
        }
    }

    /// Nothing is committed after the present step.
    pub fn end_term(&mut self) {
        self.is_ending = true;
    }

    /// Only straight after a commit or a recovery, when the controller holds nothing else.
    pub fn publish_tokens(&self) {
        self.keyring.replace(self.control.tokens());
    }

    /// Hears what happened while no server ran, before any deadline is acted on or any request
    /// is taken. A job that finished in time must not time out for having been reported late.
    pub fn catch_up(&mut self, inputs: &Receiver<Input>, patience: Duration) -> ControlFlow<()> {
        self.engine.apply(vec![Effect::Resync]);
        self.step(inputs.recv_timeout(patience).into_iter().collect())
    }

    pub fn run(&mut self, inputs: &Receiver<Input>) {
        loop {
            let deadline = match &self.outage {
                Some(outage) => Some(outage.retry_at),
                None => self.control.next_deadline(),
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

    /// Another controller may lead, so nothing that this one knows can be relied on.
    fn is_deposed(&self) -> bool {
        let is_fenced = self.outage.as_ref().is_some_and(|it| it.error == StoreError::Fenced);
        self.leadership.as_ref().is_some_and(|leadership| is_fenced || !leadership.is_held())
    }

    fn step(&mut self, inputs: Vec<Input>) -> ControlFlow<()> {
        if self.is_deposed() {
            return ControlFlow::Break(());
        }
        self.chart.before_step(self.clock.now(), &self.control);
        let mut is_due = self.outage.as_ref().is_none_or(|it| it.retry_at <= self.clock.now());
        if let Some(outage) = self.outage.take_if(|outage| is_due && !outage.recovered) {
            self.fail(outage.error);
        }
        self.follow_clock();
        let mut flow = ControlFlow::Continue(());
        let (mut answers, mut questions) = (Vec::new(), Vec::new());
        for input in inputs {
            match input {
                // The recovered core asks for them all again.
                Input::Reports(_) if self.outage.is_some() => {}
                Input::Reports(reports) => {
                    let now = self.clock.now();
                    reports.into_iter().for_each(|report| self.control.report(now, report));
                }
                Input::Change(change) => answers.extend(change(self.usable())),
                Input::Question(question) => questions.push(question),
                Input::Stop => flow = ControlFlow::Break(()),
            }
        }
        is_due |= !answers.is_empty();
        if is_due && self.usable().is_ok() {
            let began = Instant::now();
            let committed =
                self.control.commit(self.clock.now(), |job| self.watchers.is_watched(job));
            match committed {
                // The next leader carries out what is stored.
                Ok(_) if self.is_deposed() => {}
                Ok(committed) => {
                    self.host.metrics.count(&committed.changes, began.elapsed());
                    self.act(committed);
                }
                Err(error) => {
                    let refusal = Error::unavailable(&error);
                    self.fail(error);
                    answers.drain(..).for_each(|answer| answer(Err(refusal.clone())));
                }
            }
        }
        if self.is_deposed() {
            return ControlFlow::Break(());
        }
        answers.into_iter().chain(questions).for_each(|answer| answer(self.usable()));
        if self.is_ending { ControlFlow::Break(()) } else { flow }
    }

    /// If the commit fails, the next step finds the same change again.
    fn follow_clock(&mut self) {
        let stored = self.control.core().dates().skew();
        if self.usable().is_ok()
            && let Some(change) = self.timeline.check(stored)
        {
            self.control.follow_clock(self.clock.now(), change);
            let size = Span::micros(change.skew.0.abs_diff(stored.0));
            if size >= NOTABLE_CLOCK_CHANGE {
                let way = if change.skew > stored { "ahead" } else { "back" };
                self.host.warn(format!(
                    "the system's clock was set {way} by {}; dates and schedules follow it",
                    size.rough()
                ));
            }
        }
    }

    fn usable(&mut self) -> Result<&mut Self, Error> {
        match self.outage.as_ref().filter(|outage| !outage.recovered) {
            Some(outage) => Err(Error::unavailable(&outage.error)),
            None => Ok(self),
        }
    }

    fn act(&mut self, committed: Committed) {
        self.outage = None;
        self.sweeper.follow(&committed);
        if !committed.effects.is_empty() {
            self.engine.apply(committed.effects);
        }
        let changed = committed.changes.iter().filter_map(|change| match change {
            Change::Job(record) => Some((record.id, News::of(&record.run))),
            Change::Heard { job, run, .. } => Some((*job, News::Live(*run))),
            _ => None,
        });
        self.watchers
            .changed(changed.chain(committed.removed.iter().map(|job| (*job, News::Unknown))));
        if committed.changes.iter().any(|change| matches!(change, Change::Node(..))) {
            self.watchers.node_changed();
        }
        committed.calls.into_iter().for_each(|call| drop(self.calls.send(call)));
        if committed.stirs_standing {
            self.watchers.standing_changed();
        }
        if committed.stirs_webhooks {
            self.watchers.webhooks_changed();
        }
        for job in committed.removed {
            self.delete_log(job);
            self.engine.discard(job);
        }
    }

    fn fail(&mut self, error: StoreError) {
        let now = self.clock.now();
        tracing::warn!("cannot commit: {error}");
        let retry_at = now + RETRY_AFTER;
        self.outage = Some(Outage { error, retry_at, recovered: false });
        if self.is_deposed() {
            return;
        }
        match self.control.recover(now) {
            Ok(()) => {
                self.outage.iter_mut().for_each(|outage| outage.recovered = true);
                // A commit that failed may have been stored all the same.
                self.publish_tokens();
            }
            Err(error) => self.outage = Some(Outage { error, retry_at, recovered: false }),
        }
        self.watchers.wake_all();
    }

    fn delete_log(&self, job: JobId) {
        let Some(file) = log::remove(&self.host.logs, job) else { return };
        if file.metadata().is_ok_and(|found| found.len() > QUICK_TO_DELETE) {
            let _ = std::thread::Builder::new().spawn(move || drop(file));
        }
    }
}
