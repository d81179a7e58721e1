//! Running an allocation's attempts one after another.

use std::{
    collections::VecDeque,
    rc::Rc,
    time::{Duration, Instant},
};

use ganger_engine::{AttemptId, Clock, Ending, Exit, Stop, Time, log};
use ganger_spec::Span;

use super::{
    attempt::Attempt,
    context::KeeperContext,
    disk_guard::{AttemptState, DiskGuard},
    held::HeldAttempts,
    progress::{ProgressReporter, preparing},
};
use crate::{
    child::{Shortage, StartError},
    protocol::{Launch, Progress, Running, Template, Work},
    state::{CheckpointFolder, checkpoint_name, checkpoints, path_text},
    variables::CHECKPOINT_VARIABLE,
};

const SHORTAGE_RETRY: Duration = Duration::from_millis(250);
/// How long an idle keeper keeps a job's folders. Making them anew is a third of a link in a chain.
const LINGER: Duration = Duration::from_millis(50);

/// The queue of a keeper's attempts, and the one that runs. Attempts start in order, each after its
/// start is in the journal. An attempt that fails or is stopped withdraws all that are behind it.
pub struct Allocation {
    pub held: HeldAttempts,
    pub clock: Clock,
    pub context: KeeperContext,
    checkpoint: CheckpointFolder,
    disk_guard: DiskGuard,
    /// The job whose owner the keeper acts for.
    job: Option<ganger_spec::JobId>,
    /// When to leave that job. Set while the keeper is idle, and has not yet left it.
    leave_at: Option<Instant>,
    queue: VecDeque<(Launch, Rc<Template>)>,
    current: Option<Current>,
    /// When to try again to make a start that is held up.
    retry_at: Option<Instant>,
}

/// The attempt that runs.
struct Current {
    attempt: Attempt,
    template: Rc<Template>,
    reporter: ProgressReporter,
    /// How the attempt ends, once the disk guard has stopped it.
    disk_exit: Option<Exit>,
}

impl Allocation {
    pub fn new(held: HeldAttempts, clock: Clock, context: KeeperContext) -> Self {
        Self {
            held,
            clock,
            disk_guard: DiskGuard::new(&context.dirs),
            context,
            checkpoint: CheckpointFolder::default(),
            job: None,
            leave_at: None,
            queue: VecDeque::new(),
            current: None,
            retry_at: None,
        }
    }

    pub fn attempt(&self) -> Option<&Attempt> {
        self.current.as_ref().map(|current| &current.attempt)
    }

    pub fn restore_log(&mut self) {
        if let Some(current) = &mut self.current {
            current.attempt.restore_log();
        }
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
                let check_at = if current.disk_exit.is_none() {
                    Some(self.disk_guard.deadline())
                } else {
                    None
                };
                [current.attempt.deadline(), current.reporter.deadline(), check_at]
                    .into_iter()
                    .flatten()
                    .min()
            }
            None if self.queue.is_empty() => self.leave_at,
            None => self.retry_at,
        }
    }

    pub fn enqueue(&mut self, launch: Launch, template: Rc<Template>) {
        if self.held.holds(launch.attempt) {
            return;
        }
        let halted = self.held.is_halted(launch.allocation);
        self.held.admit(launch.attempt, launch.allocation, template.job);
        self.queue.push_back((launch, template));
        if halted {
            self.withdraw_from(self.queue.len() - 1);
        }
    }

    pub fn stop(&mut self, attempt: AttemptId, stop: Stop, now: Instant) {
        match &mut self.current {
            Some(current) if current.attempt.launch.attempt == attempt => {
                current.attempt.stop(stop, now)
            }
            _ => self.withdraw(attempt),
        }
    }

    pub fn exec(&mut self, attempt: AttemptId, socket_name: String) {
        if let Some(current) = &mut self.current
            && current.attempt.launch.attempt == attempt
        {
            current.attempt.exec(&self.context, &socket_name);
        }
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

    /// Does what is due for the attempt that runs, and starts the next when it is over.
    pub fn advance(&mut self, now: Instant) {
        let over = |current: &mut Current| current.attempt.poll(&self.context, now);
        if let Some(current) = self.current.take_if(over) {
            self.conclude(current, now);
        }
        self.guard_disks(now);
        if self.current.is_none() && self.retry_at.is_none_or(|at| at <= now) {
            self.start_next(now);
        }
        if self.is_idle() && self.job.is_some() {
            self.linger(now);
        }
        if let Some(Current { attempt, reporter, .. }) = &mut self.current
            && let Some(progress) = reporter.progress_to_report(attempt, self.clock, now)
        {
            self.held.record(attempt.launch.attempt, progress, attempt.mains());
        }
    }

    fn guard_disks(&mut self, now: Instant) {
        let Some(current) = &mut self.current else { return };
        if current.disk_exit.is_some() || now < self.disk_guard.deadline() {
            return;
        }
        // An attempt that has failed may still be here, because its last lines wait for room.
        let state =
            if current.attempt.has_failed() { AttemptState::Failed } else { AttemptState::Running };
        current.disk_exit = self.disk_guard.check(&current.template, &self.context, state, now);
        if current.disk_exit.is_some() {
            // A grace is time for writing a checkpoint, and there is no room for one.
            current.attempt.stop(Stop { grace: Span::ZERO, ..current.template.stop }, now);
        }
    }

    fn conclude(&mut self, current: Current, now: Instant) {
        let Current { mut attempt, template, mut reporter, disk_exit } = current;
        if reporter.was_held_up() {
            reporter.follow_startup(&mut attempt, self.clock, now);
        }
        let id = attempt.launch.attempt;
        let state = if attempt.has_failed() { AttemptState::Failed } else { AttemptState::Ended };
        let mut ending = attempt.end(&self.context, self.clock.now());
        // On a small disk, a whole attempt can fit between two checks.
        let disk_exit =
            disk_exit.or_else(|| self.disk_guard.check(&template, &self.context, state, now));
        if let Some(exit) = disk_exit {
            ending.exit = exit;
            ending.stopped = false;
        }
        if ending.exit != Exit::Code(0) {
            self.disk_guard.make_room();
        }
        self.finish(id, ending);
    }

    fn enter_job(&mut self, template: &Template) -> std::io::Result<()> {
        if self.job != Some(template.job) {
            self.leave_job();
        }
        if self.leave_at.take().is_some() || self.job.is_none() {
            self.context.enter_job(template).inspect_err(|_| self.leave_job())?;
            self.job = Some(template.job);
        }
        Ok(())
    }

    /// Keeps an idle keeper in its last job for a moment, in case the next start is of that job
    /// too.
    fn linger(&mut self, now: Instant) {
        match self.leave_at {
            None => {
                self.context.act(|| self.checkpoint.set_aside(self.context.keeper));
                self.leave_at = Some(now + LINGER);
            }
            Some(at) if at <= now => self.leave_job(),
            Some(_) => {}
        }
    }

    pub fn leave_job(&mut self) {
        self.leave_at = None;
        if self.job.take().is_some() {
            self.context.act(|| self.checkpoint.leave_job());
        }
    }

    fn start_next(&mut self, now: Instant) {
        let Some((launch, template)) = self.queue.pop_front() else { return };
        let id = launch.attempt;
        let started = self.clock.now();
        self.retry_at = None;
        match self.begin(launch.clone(), &template, started) {
            Ok(attempt) => {
                let reporter = ProgressReporter::new(template.report_start, &attempt, now);
                self.current = Some(Current { attempt, template, reporter, disk_exit: None });
            }
            Err(StartError::Failed(exit)) => {
                self.finish(id, Ending::bare(started, self.clock.now(), exit));
            }
            Err(StartError::Shortage(shortage)) => {
                let disks = [self.context.dirs.run_dir(), self.context.task_dirs().run_dir()];
                self.held.hold_up(id, shortage.obstacle(&disks));
                self.context.act(|| self.checkpoint.leave_replica());
                self.retry_at = Some(now + SHORTAGE_RETRY);
                self.queue.push_front((launch, template));
            }
        }
    }

    fn begin(
        &mut self,
        mut launch: Launch,
        template: &Rc<Template>,
        started: Time,
    ) -> Result<Attempt, StartError> {
        // The note comes even before a failure, which needs its place in the journal too.
        let noted = match template.work {
            Work::Plain { .. } => Progress::Running(Running::since(started)),
            Work::Pod { .. } => Progress::HeldUp(preparing()),
        };
        if let Err(error) = self.held.note_start(launch.attempt, noted) {
            return Err(StartError::Shortage(Shortage::assumed("cannot note the start", &error)));
        }
        self.enter_job(template)
            .map_err(|error| StartError::io("cannot run it as its owner", &error))?;

        self.disk_guard.before_attempt(template, &self.context, Instant::now());

        let of_job = checkpoints(self.context.task_dirs().log_dir(), template.job);
        let name = checkpoint_name(template.task, launch.task_name(), launch.index);
        let folder = self
            .context
            .act(|| self.checkpoint.take(of_job, &name).map(path_text))
            .map_err(|error| StartError::io("cannot make the checkpoint folder", &error))?;
        launch.env.insert(CHECKPOINT_VARIABLE.into(), folder);

        let source =
            log::Source { task: template.task, index: launch.index, attempt: launch.number };
        let path = log::path(self.context.dirs.log_dir(), template.job);
        let log =
            log::Writer::new(path, source, log::Limit::of(template.log_limit, template.disk_quota));
        Attempt::begin(launch, Rc::clone(template), log, &self.context, started)
    }

    fn finish(&mut self, attempt: AttemptId, ending: Ending) {
        let progress = Progress::Ended(ending);
        let halts = progress.halts_allocation();
        if halts {
            // The replica may run again as soon as the journal has its end.
            self.context.act(|| self.checkpoint.leave_replica());
        }
        self.held.record(attempt, progress, Vec::new());
        if halts {
            self.withdraw_from(0);
        }
    }

    fn withdraw_from(&mut self, position: usize) {
        for (launch, _) in self.queue.drain(position..) {
            self.held.record(launch.attempt, Progress::Withdrawn, Vec::new());
        }
    }
}
