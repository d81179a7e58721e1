//! Measures the core alone, with no store and no engine, on a full cluster with a long backlog.
//!
//! Running replicas end at random, a batch at a time, and the core refills their room. New jobs
//! keep the backlog at its length. Only the time spent inside the core counts.

use std::{
    collections::BTreeMap,
    env, fs,
    num::NonZeroUsize,
    process::{self, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use fastrand::Rng;
use ganger_core::{
    AttemptId, Core, Effect, Ending, Exit, NewJob, NodeInfo, Plan, Report, Start, Submission, Time,
};
use ganger_spec::{Bytes, Command, JobSpec, Milli, Name, QueueSpec, Resources, Span, TaskSpec};

const NODES: f64 = 10_000.0;
const WAITING_JOBS_PER_NODE: usize = 10;
const REPLICAS_PER_JOB: u32 = 10;
const QUEUES: u16 = 4;
const USERS: u32 = 50;
/// The CPUs, GiB of memory and GPUs that one replica asks for. Each is as likely as the next.
const REQUESTS: [[u64; 3]; 8] =
    [[1, 2, 0], [1, 2, 0], [2, 4, 0], [2, 16, 0], [4, 8, 0], [4, 8, 0], [8, 32, 0], [2, 8, 1]];
/// The simulated time for which a replica runs, on average.
const MEAN_RUN: Span = Span::secs(600);
/// The shortest run is long enough that the core commits no starts ahead, so that every start is a
/// placement.
const SHORTEST_RUN: Span = Span::secs(1);

/// Measures placements a second and memory, at one size and at a tenth of it.
#[derive(Parser)]
struct Options {
    /// The size, where 1 is 10,000 nodes and a million waiting tasks in 100,000 jobs
    #[arg(long, default_value = "1")]
    scale: f64,
    /// How many placements to time at each size
    #[arg(long, default_value = "500000")]
    placements: NonZeroUsize,
    /// How many replicas end between two steps
    #[arg(long, default_value = "256")]
    batch: NonZeroUsize,
    /// Measure only this size, and print bare numbers.
    #[arg(long, hide = true)]
    nodes: Option<usize>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(nodes) = options.nodes {
        println!("{}", serde_json::to_string(&measure(nodes, &options)?)?);
        return Ok(());
    }
    ensure!((0.001..=100.0).contains(&options.scale), "--scale must be from 0.001 to 100");
    println!("   nodes     jobs    waiting   running  set-up  placements/s   memory");
    let [tenth, whole] = [0.1, 1.0].map(|part| (NODES * options.scale * part).round() as usize);
    let small_rate = measure_apart(tenth)?;
    let large_rate = measure_apart(whole)?;
    let ratio = small_rate / large_rate;
    println!("A placement costs {ratio:.2} times as much at ten times the size.");
    Ok(())
}

/// Prints a row, and returns its rate. Each size has its own process, and so its own peak memory.
fn measure_apart(nodes: usize) -> Result<f64> {
    let mut child = process::Command::new(env::current_exe()?);
    child.args(env::args_os().skip(1)).arg(format!("--nodes={nodes}")).stderr(Stdio::inherit());
    let output = child.output()?;
    ensure!(output.status.success(), "the run with {nodes} nodes failed: {}", output.status);
    let [jobs, waiting, running, set_up, rate, megabytes]: [f64; 6] =
        serde_json::from_slice(&output.stdout)?;
    println!(
        "{nodes:>8} {jobs:>8} {waiting:>10} {running:>9} {set_up:>6.1}s {rate:>13.0} {megabytes:>5.0} MB"
    );
    Ok(rate)
}

fn measure(nodes: usize, options: &Options) -> Result<[f64; 6]> {
    let mut cluster = Cluster::new(nodes)?;
    // The backlog is filled, then the cluster, and then what that took from the backlog.
    while cluster.waiting < cluster.backlog {
        cluster.turn(0);
    }
    let set_up = std::mem::take(&mut cluster.in_core);
    let before = cluster.placed;
    while cluster.placed - before < options.placements.get() {
        ensure!(!cluster.running.is_empty(), "the core starts nothing on an idle cluster");
        cluster.turn(options.batch.get());
    }
    let rate = (cluster.placed - before) as f64 / cluster.in_core.as_secs_f64();
    let counts = [cluster.core.job_count(), cluster.waiting, cluster.running.len()];
    let [jobs, waiting, running] = counts.map(|count| count as f64);
    Ok([jobs, waiting, running, set_up.as_secs_f64(), rate, peak_megabytes()?])
}

/// The core, with the users and the engine that keep it busy.
struct Cluster {
    core: Core,
    in_core: Duration,
    rng: Rng,
    now: Time,
    /// How many replicas should be waiting, how many are, and how many have ever started.
    backlog: usize,
    waiting: usize,
    placed: usize,
    running: Vec<(AttemptId, Time)>,
    /// The reports for the core's next step.
    reports: Vec<Report>,
}

impl Cluster {
    fn new(nodes: usize) -> Result<Self> {
        let mut core = Core::default();
        let now = Time::default();
        let queues = (1..=QUEUES)
            .map(|n| QueueSpec { weight: n.try_into().ok(), ..QueueSpec::new(name("queue", n)) });
        core.apply_queues(now, queues.collect())?;
        Ok(Self {
            core,
            in_core: Duration::ZERO,
            rng: Rng::with_seed(1),
            now,
            backlog: nodes * WAITING_JOBS_PER_NODE * REPLICAS_PER_JOB as usize,
            waiting: 0,
            placed: 0,
            running: Vec::new(),
            reports: (0..nodes).map(node).map(Report::Node).collect(),
        })
    }

    /// Ends some replicas, tops up the backlog, and steps until the core has nothing left to do.
    fn turn(&mut self, ends: usize) {
        let ends = ends.min(self.running.len());
        let elapsed = MEAN_RUN.as_micros() * ends as u64 / self.running.len().max(1) as u64;
        self.now = self.now + Span::micros(elapsed).max(SHORTEST_RUN);
        for _ in 0..ends {
            self.end_one();
        }
        let mut jobs = Vec::new();
        while self.waiting < self.backlog {
            jobs.push(job(&mut self.rng));
            self.waiting += REPLICAS_PER_JOB as usize;
        }
        loop {
            let core = &mut self.core;
            let now = self.now;
            let began = Instant::now();
            for report in self.reports.drain(..) {
                core.report(now, report);
            }
            for job in jobs.drain(..) {
                core.submit(now, job);
            }
            let effects = core.step(now).effects;
            self.in_core += began.elapsed();
            for effect in effects {
                if let Effect::Start(Start { attempt, .. }) = effect {
                    self.run(attempt);
                }
            }
            if self.core.next_deadline().is_none_or(|due| due > now) {
                return;
            }
        }
    }

    fn run(&mut self, attempt: AttemptId) {
        let started = self.now;
        self.waiting -= 1;
        self.placed += 1;
        self.running.push((attempt, started));
        self.reports.push(Report::Running {
            attempt,
            started,
            ready: true,
            log_from: 0,
            address: None,
        });
    }

    fn end_one(&mut self) {
        let (attempt, started) = self.running.swap_remove(self.rng.usize(..self.running.len()));
        let ending = Ending { ready: true, ..Ending::bare(started, self.now, Exit::Code(0)) };
        self.reports.push(Report::Ended(attempt, ending));
    }
}

/// One node in five has GPUs.
fn node(number: usize) -> NodeInfo {
    let gpus = if number.is_multiple_of(5) { 8 } else { 0 };
    NodeInfo {
        name: name("node", number),
        incarnation: Default::default(),
        cpu: Milli::whole(32),
        memory: Bytes(128 << 30),
        gpus: (0..gpus).map(|id| id.to_string()).collect(),
        busy_gpus: Vec::new(),
        shared: None,
        named: BTreeMap::new(),
        labels: BTreeMap::new(),
    }
}

fn job(rng: &mut Rng) -> NewJob {
    let [cpus, gibibytes, gpus] = REQUESTS[rng.usize(..REQUESTS.len())];
    let task = TaskSpec {
        run: Command::Shell("true".into()),
        replicas: Some(REPLICAS_PER_JOB),
        resources: Resources {
            cpu: Some(Milli::whole(cpus)),
            memory: Some(Bytes(gibibytes << 30)),
            gpu: (gpus > 0).then_some(Milli::whole(gpus)),
            ..Resources::default()
        },
        ..TaskSpec::default()
    };
    let spec = JobSpec {
        queue: Some(name("queue", rng.u16(1..=QUEUES))),
        ..JobSpec::new(name("job", rng.u32(..1000)), [(name("task", 0), task)].into())
    };
    let plan = Plan::new(Submission::bare(spec));
    let owner = name("user", rng.u32(..USERS));
    NewJob { plan: Arc::new(plan), namespace: owner.clone(), owner, key: None, after: Vec::new() }
}

fn name(kind: &str, number: impl std::fmt::Display) -> Name {
    Name::resembling(&format!("{kind}-{number}"))
}

fn peak_megabytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the kernel gives no peak memory")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}
