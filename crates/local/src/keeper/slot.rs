//! Running a slot's attempts one after another.

use std::{
    collections::VecDeque,
    io::ErrorKind,
    rc::Rc,
    time::{Duration, Instant},
};

use ganger_core::{AttemptId, Ending, Stop};

use super::{attempt::Attempt, command::cannot_start, home::Home, ledger::Ledger};
use crate::{
    Clock,
    checkpoint::{self, Lease, checkpoints},
    launch::{self, Announce, Launch, Template},
    log,
    protocol::{Progress, Running},
};

/// An attempt that ends sooner than this is never reported as running.
const RUNNING_DELAY: Duration = Duration::from_millis(5);
const FULL_DISK_RETRY: Duration = Duration::from_millis(250);
/// How long an idle keeper keeps a job's folders. Making them anew is a third of a link in a chain.
const LINGER: Duration = Duration::from_millis(50);

pub struct Slot {
    pub ledger: Ledger,
    pub clock: Clock,
    pub home: Home,
    checkpoint: Lease,
    /// The job whose owner the keeper acts for.
    job: Option<ganger_spec::JobId>,
    /// Set while it is idle, and has not yet left that job.
    leave_at: Option<Instant>,
    queue: VecDeque<(Launch, Rc<Template>)>,
    current: Option<Current>,
    /// When to try again to find room on the disk for the next start.
    retry_at: Option<Instant>,
}

struct Current {
    attempt: Attempt,
    announce_at: Option<Instant>,
    announced: [bool; 3],
}

impl Slot {
    pub fn new(ledger: Ledger, clock: Clock, home: Home) -> Self {
        let (checkpoint, queue) = Default::default();
        Self {
            ledger,
            clock,
            home,
            checkpoint,
            job: None,
            leave_at: None,
            queue,
            current: None,
            retry_at: None,
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        self.current.as_ref().map(|current| &current.attempt)
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn is_idle(&self) -> bool {
        self.current.is_none() && self.queue.is_empty()
    }

    pub fn deadline(&self) -> Option<Instant> {
        match &self.current {
            Some(current) => {
                current.attempt.deadline().into_iter().chain(current.announce_at).min()
            }
            None if self.queue.is_empty() => self.leave_at,
            None => self.retry_at,
        }
    }

    pub fn enqueue(&mut self, launch: Launch, template: Rc<Template>) {
        if self.ledger.holds(launch.attempt) {
            return;
        }
        let halted = self.ledger.is_halted(launch.slot);
        self.ledger.admit(launch.attempt, launch.slot, template.job);
        self.queue.push_back((launch, template));
        if halted {
            self.withdraw_from(self.queue.len() - 1);
        }
    }

    pub fn stop(&mut self, attempt: AttemptId, stop: Stop, now: Instant) {
        match self.current.as_mut().filter(|current| current.attempt.launch.attempt == attempt) {
            Some(current) => current.attempt.stop(stop, now),
            None => self.withdraw(attempt),
        }
    }

    pub fn visit(&mut self, attempt: AttemptId, door: String) {
        let current = self.current.as_mut().filter(|it| it.attempt.launch.attempt == attempt);
        current.into_iter().for_each(|it| it.attempt.visit(&self.home, &door));
    }

    pub fn withdraw(&mut self, attempt: AttemptId) {
        if let Some(position) = self.queue.iter().position(|(next, _)| next.attempt == attempt) {
            self.withdraw_from(position);
        }
    }

    /// Starts nothing more, and stops what runs.
    pub fn abandon(&mut self, cause: &str, now: Instant) {
        self.withdraw_from(0);
        if let Some(current) = &mut self.current {
            current.attempt.abandon(cause, now);
        }
    }

    /// Tends the attempt that runs, and starts the next when it is over.
    pub fn advance(&mut self, now: Instant) {
        let over = |current: &mut Current| current.attempt.tend(&self.home, now);
        if let Some(Current { attempt, .. }) = self.current.take_if(over) {
            self.finish(attempt.launch.attempt, attempt.end(self.clock.now()));
        }
        if self.current.is_none() && self.retry_at.is_none_or(|at| at <= now) {
            self.start_next(now);
        }
        if self.is_idle() && self.job.is_some() {
            self.linger(now);
        }
        if let Some(Current { attempt, announce_at, announced }) = &mut self.current
            && (announce_at.is_some_and(|at| at <= now) || *announced != attempt.milestones())
        {
            (*announce_at, *announced) = (None, attempt.milestones());
            let running = Progress::Running(attempt.running());
            self.ledger.record(attempt.launch.attempt, running, attempt.mains().collect());
        }
    }

    fn enter_job(&mut self, template: &Template) -> std::io::Result<()> {
        if self.job != Some(template.job) {
            self.leave_job();
        }
        if self.leave_at.take().is_some() || self.job.is_none() {
            self.home.receive(template).inspect_err(|_| self.leave_job())?;
            self.job = Some(template.job);
        }
        Ok(())
    }

    fn linger(&mut self, now: Instant) {
        match self.leave_at {
            None => {
                self.home.act(|| self.checkpoint.set_aside(self.home.keeper));
                self.leave_at = Some(now + LINGER);
            }
            Some(at) if at <= now => self.leave_job(),
            Some(_) => {}
        }
    }

    pub fn leave_job(&mut self) {
        self.leave_at = None;
        if self.job.take().is_some() {
            self.home.act(|| self.checkpoint.leave_job());
        }
    }

    fn start_next(&mut self, now: Instant) {
        let Some((mut launch, template)) = self.queue.pop_front() else { return };
        let received = self.enter_job(&template);
        let step =
            if received.is_ok() { "make the checkpoint folder" } else { "run it as its owner" };
        let (id, started, log_dir) = (launch.attempt, self.clock.now(), self.home.places.log_dir());
        let running = Running { started, ready: false, log_from: 0, address: None, stuck: None };
        let of_job = checkpoints(self.home.task_places().log_dir(), template.job);
        let name = checkpoint::folder_name(template.task, launch.task_name(), launch.index);
        let folder = received
            .and_then(|()| self.home.act(|| self.checkpoint.take(of_job, &name).map(launch::text)));
        let is_full = folder.as_ref().is_err_and(|error| {
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        });
        let must_wait = is_full || self.ledger.note_start(id, running).is_err();
        self.retry_at = must_wait.then_some(now + FULL_DISK_RETRY);
        if must_wait {
            self.home.act(|| self.checkpoint.leave_replica());
            return self.queue.push_front((launch, template));
        }
        let source =
            log::Source { task: template.task, index: launch.index, attempt: launch.number };
        let log = log::Writer::new(log::path(log_dir, template.job), source, template.log_limit);
        let announce_at = match template.announce {
            Announce::IfItLasts => Some(now + RUNNING_DELAY),
            Announce::AtOnce => Some(now),
            Announce::WithAddress => None,
        };
        let folder = folder.map_err(|error| cannot_start(format!("cannot {step}: {error}")));
        let begun = folder.and_then(|folder| {
            launch.env.insert(checkpoint::VARIABLE.into(), folder);
            Attempt::begin(launch, template, log, &self.home, started)
        });
        match begun {
            Ok(attempt) => {
                self.current = Some(Current { attempt, announce_at, announced: [false; 3] });
            }
            Err(exit) => self.finish(id, Ending::bare(started, self.clock.now(), exit)),
        }
    }

    fn finish(&mut self, attempt: AttemptId, ending: Ending) {
        let progress = Progress::Ended(ending);
        let halts = progress.halts_slot();
        if halts {
            // It may run again as soon as the journal has its end.
            self.home.act(|| self.checkpoint.leave_replica());
        }
        self.ledger.record(attempt, progress, Vec::new());
        if halts {
            self.withdraw_from(0);
        }
    }

    fn withdraw_from(&mut self, position: usize) {
        for (launch, _) in self.queue.drain(position..) {
            self.ledger.record(launch.attempt, Progress::Withdrawn, Vec::new());
        }
    }
}
