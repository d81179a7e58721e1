//! The controller's thread: gather inputs, commit, then act and answer.

use std::{
    fs::{self, File},
    io::Write,
    ops::ControlFlow,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    time::Duration,
};

use ganger_api::Error;
use ganger_control::{Committed, Controller, view};
use ganger_core::{Change, Effect, Report, Time};
use ganger_local::{Clock, Engine, log};
use ganger_spec::{JobId, Span};
use ganger_store::{Sqlite, StoreError};
use tokio::sync::oneshot;

use crate::{meter::Metered, watchers::Watchers};

pub type Control = Controller<Metered<Box<Sqlite>>>;

/// How many inputs share one commit.
const INPUTS_PER_STEP: usize = 256;
/// How long to leave a store alone after it has failed.
const RETRY_AFTER: Span = Span::secs(1);
/// Freeing a larger file's blocks takes long enough to be left to another thread.
const QUICK_TO_DELETE: u64 = 1 << 20;

/// Runs after the commit, or is told why there was none.
type Answer = Box<dyn FnOnce(Result<&mut Driver, Error>) + Send>;

/// Runs before the commit. It has no answer left to give if it was refused.
type Request = Box<dyn FnOnce(Result<&mut Driver, Error>) -> Option<Answer> + Send>;

pub enum Input {
    Reports(Vec<Report>),
    Change(Request),
    Question(Answer),
    Stop,
}

/// How requests reach the controller's thread.
#[derive(Clone)]
pub struct Handle(pub Sender<Input>);

fn stopping<T>(_: T) -> Error {
    Error::unavailable("the server is stopping")
}

impl Handle {
    /// `ask` sees only what is committed.
    pub async fn ask<T: Send + 'static>(
        &self,
        ask: impl FnOnce(&mut Driver) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let question =
            move |driver: Result<&mut Driver, Error>| drop(reply.send(driver.and_then(ask)));
        self.0.send(Input::Question(Box::new(question))).map_err(stopping)?;
        answer.await.map_err(stopping)?
    }

    /// Makes a change, and describes the jobs that it names once it is durable.
    pub async fn change(
        &self,
        change: impl FnOnce(&mut Control, Time) -> Result<Vec<JobId>, Error> + Send + 'static,
    ) -> Result<Vec<ganger_api::Job>, Error> {
        self.change_then(change, |driver, ids| {
            ids.into_iter().map(|id| driver.control.summary(driver.clock.now(), id)).collect()
        })
        .await
    }

    pub async fn change_then<A: Send + 'static, T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Control, Time) -> Result<A, Error> + Send + 'static,
        describe: impl FnOnce(&mut Driver, A) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let request = move |driver: Result<&mut Driver, Error>| -> Option<Answer> {
            match driver.and_then(|driver| change(&mut driver.control, driver.clock.now())) {
                Ok(made) => Some(Box::new(move |driver| {
                    drop(reply.send(driver.and_then(|driver| describe(driver, made))));
                })),
                Err(error) => {
                    drop(reply.send(Err(error)));
                    None
                }
            }
        };
        self.0.send(Input::Change(Box::new(request))).map_err(stopping)?;
        answer.await.map_err(stopping)?
    }
}

pub struct Driver {
    pub control: Control,
    pub engine: Engine,
    pub clock: Clock,
    pub watchers: Arc<Watchers>,
    pub logs: PathBuf,
    pub outage: Option<Outage>,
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
    /// Hears what happened while no server ran, before any deadline is acted on or any request
    /// is taken. A job that finished in time must not time out for having been reported late.
    pub fn catch_up(&mut self, inputs: &Receiver<Input>) {
        self.engine.apply(vec![Effect::Resync]);
        let _ = self.step(inputs.recv().into_iter().collect());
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

    fn step(&mut self, inputs: Vec<Input>) -> ControlFlow<()> {
        let mut is_due = self.outage.as_ref().is_none_or(|it| it.retry_at <= self.clock.now());
        if let Some(outage) = self.outage.take_if(|outage| is_due && !outage.recovered) {
            self.fail(outage.error);
        }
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
            let committed =
                self.control.commit(self.clock.now(), |job| self.watchers.is_watched(job));
            match committed {
                Ok(committed) => self.act(committed),
                Err(error) => {
                    let refusal = Error::unavailable(&error);
                    self.fail(error);
                    answers.drain(..).for_each(|answer| answer(Err(refusal.clone())));
                }
            }
        }
        answers.into_iter().chain(questions).for_each(|answer| answer(self.usable()));
        flow
    }

    fn usable(&mut self) -> Result<&mut Self, Error> {
        match self.outage.as_ref().filter(|outage| !outage.recovered) {
            Some(outage) => Err(Error::unavailable(&outage.error)),
            None => Ok(self),
        }
    }

    fn act(&mut self, committed: Committed) {
        self.outage = None;
        if !committed.effects.is_empty() {
            self.engine.apply(committed.effects);
        }
        let changed = committed.changes.iter().filter_map(|change| match change {
            Change::Job(record) => Some(record.id),
            _ => None,
        });
        self.watchers.changed(changed.chain(committed.removed.iter().copied()));
        if committed.changes.iter().any(|change| matches!(change, Change::Node(..))) {
            self.watchers.node_changed();
        }
        for job in committed.removed {
            self.delete_log(job);
            self.engine.discard_checkpoints(job);
        }
    }

    fn fail(&mut self, error: StoreError) {
        let now = self.clock.now();
        // Not `eprintln!`, which panics when the log is on the disk that is full.
        let _ = writeln!(std::io::stderr(), "{} cannot commit: {error}", view::timestamp(now));
        let recovery = self.control.recover(now);
        let recovered = recovery.is_ok();
        let error = recovery.err().unwrap_or(error);
        self.outage = Some(Outage { error, retry_at: now + RETRY_AFTER, recovered });
        self.watchers.wake_all();
    }

    fn delete_log(&self, job: JobId) {
        let path = log::path(&self.logs, job);
        let Ok(file) = File::open(&path) else { return };
        let _ = fs::remove_file(path);
        if file.metadata().is_ok_and(|found| found.len() > QUICK_TO_DELETE) {
            let _ = std::thread::Builder::new().spawn(move || drop(file));
        }
    }
}
