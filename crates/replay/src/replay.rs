//! Driving the core through a trace, in the part of the users and of one large machine.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroU32,
    sync::Arc,
};

use ganger_core::{
    AttemptId, Core, Effect, Ending, Exit, NewJob, NodeInfo, Plan, Report, Start, Submission, Time,
};
use ganger_spec::{Command, JobId, JobSpec, Milli, Name, Order, QueueSpec, Resources, TaskSpec};

use crate::{Figures, Trace, TracedJob};

/// The order in which a replay serves its jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    /// The scheduler with its default settings.
    Default,
    /// First come, first served, with backfilling around the first job that does not fit.
    Easy,
}

/// A fault in the scheduler, since every job that is submitted fits the machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the scheduler never started {0} of the jobs")]
pub struct Stalled(usize);

/// Replays a trace on one machine. The scheduler knows a job's size, limit and user, and learns its
/// run time when it ends.
pub fn replay(trace: &Trace, cpus: NonZeroU32, policy: Policy) -> Result<Figures, Stalled> {
    let mut machine = Machine::new(cpus, policy);
    let mut arrivals = trace.jobs.iter().filter(|job| job.cpus <= cpus).enumerate().peekable();
    loop {
        let arrival = arrivals.peek().map(|(_, job)| job.submitted);
        let Some(now) = arrival.into_iter().chain(machine.next_event()).min() else { break };
        // Ends come first, so that a job that uses all of its limit does not time out.
        machine.end_due(now);
        while let Some((number, job)) = arrivals.next_if(|(_, job)| job.submitted <= now) {
            machine.submit(now, number, job);
        }
        machine.step(now);
    }
    if !machine.waiting.is_empty() {
        return Err(Stalled(machine.waiting.len()));
    }
    let skipped = trace.incomplete + trace.jobs.len() - machine.starts.len();
    Ok(Figures::of(&machine.starts, cpus.get(), skipped))
}

/// The core, and the one machine on which it starts jobs.
struct Machine<'a> {
    core: Core,
    waiting: HashMap<JobId, &'a TracedJob>,
    /// When each attempt started, by when it ends.
    running: BTreeMap<(Time, AttemptId), Time>,
    starts: Vec<(&'a TracedJob, Time)>,
    now: Time,
}

impl<'a> Machine<'a> {
    fn new(cpus: NonZeroU32, policy: Policy) -> Self {
        let mut core = Core::default();
        let now = Time::default();
        core.report(now, Report::Node(node(cpus)));
        let order = if policy == Policy::Easy { Order::Arrival } else { Order::ShortFirst };
        // The figures are of waiting, which fairness between users does not try to shorten.
        let queue = QueueSpec {
            order,
            fair_share: Some(false),
            ..QueueSpec::new(QueueSpec::default_name())
        };
        core.apply_queues(now, vec![queue]).expect("the default queue may have any order");
        Self { core, waiting: HashMap::new(), running: BTreeMap::new(), starts: Vec::new(), now }
    }

    /// On an idle machine, no deadline of the core's can change the figures.
    fn next_event(&self) -> Option<Time> {
        let (&(end, _), _) = self.running.first_key_value()?;
        Some(self.core.next_deadline().map_or(end, |due| due.clamp(self.now, end)))
    }

    fn submit(&mut self, now: Time, number: usize, job: &'a TracedJob) {
        self.waiting.insert(self.core.submit(now, describe(number, job)), job);
    }

    fn end_due(&mut self, now: Time) {
        while let Some(first) = self.running.first_entry().filter(|first| first.key().0 <= now) {
            let ((ended, attempt), started) = first.remove_entry();
            self.core.report(now, Report::Ended(attempt, success(started, ended)));
        }
    }

    fn step(&mut self, now: Time) {
        self.now = now;
        loop {
            for effect in self.core.step(now).effects {
                if let Effect::Start(start) = effect {
                    self.start(&start);
                }
            }
            if self.core.next_deadline().is_none_or(|due| due > now) {
                return;
            }
        }
    }

    fn start(&mut self, &Start { attempt, job, .. }: &Start) {
        let job = self.waiting.remove(&job).expect("a job starts once");
        let started = self.now;
        self.core.report(
            started,
            Report::Running { attempt, started, ready: true, log_from: 0, address: None },
        );
        self.running.insert((started + job.run_time, attempt), started);
        self.starts.push((job, started));
    }
}

fn node(cpus: NonZeroU32) -> NodeInfo {
    NodeInfo {
        name: Name::resembling("machine"),
        incarnation: Default::default(),
        cpu: Milli::whole(cpus.get().into()),
        memory: Default::default(),
        gpus: Vec::new(),
        busy_gpus: Vec::new(),
        shared: None,
        named: BTreeMap::new(),
        labels: BTreeMap::new(),
    }
}

/// A trace does not say which jobs are alike, so each has a name of its own.
fn describe(number: usize, job: &TracedJob) -> NewJob {
    let name = Name::resembling(&format!("job-{number}"));
    // Jobs of unknown users say nothing about one another.
    let owner = job.user.map_or(name.clone(), |user| Name::resembling(&format!("user-{user}")));
    let task = TaskSpec {
        run: Command::Shell("true".into()),
        resources: Resources {
            cpu: Some(Milli::whole(job.cpus.get().into())),
            ..Resources::default()
        },
        timeout: job.limit,
        ..TaskSpec::default()
    };
    let spec = JobSpec::new(name, [(Name::resembling("main"), task)].into());
    let plan = Plan::new(Submission::bare(spec));
    NewJob { plan: Arc::new(plan), namespace: owner.clone(), owner, key: None, after: Vec::new() }
}

fn success(started: Time, ended: Time) -> Ending {
    Ending { ready: true, ..Ending::bare(started, ended, Exit::Code(0)) }
}
