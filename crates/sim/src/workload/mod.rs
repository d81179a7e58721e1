//! Random clusters, jobs and process behaviour.

mod elastic;
mod mending;
mod rules;

use fastrand::Rng;
use ganger_core::{Exit, Incarnation, NodeInfo, SharedNode, Start};
use ganger_spec::{
    Bytes, Command, Condition, Gang, JobCondition, JobId, JobSpec, Milli, Name, OnLost, Order,
    Port, Probe, QueueSpec, Resources, Restart, Span, Strategy, TaskSpec, validate,
};

pub use self::{
    elastic::{make_elastic, resized},
    mending::{DEFAULT_MEMORY, add_job_limits, add_memory_growth, mending},
};
use crate::{
    engine::{ADDED_CPU, Behaviour, ROAMS, Refusal},
    random::{chance, maybe, span},
};

/// The name of the tasks whose replicas are short enough to be started ahead.
const QUICK: &str = "quick";

pub const ZONE: &str = "zone";
const TAINT: &str = "special";

fn licence() -> Name {
    Name::resembling("licence")
}

pub fn node(rng: &mut Rng, number: usize) -> NodeInfo {
    NodeInfo {
        name: Name::resembling(&format!("n{number}")),
        incarnation: Incarnation(1),
        cpu: Milli::whole(rng.u64(1..=4)),
        memory: Bytes(rng.u64(2..=4) << 30),
        busy_gpus: Vec::new(),
        shared: None,
        labels: [(ZONE.to_owned(), rng.u8(..2).to_string())].into(),
        gpus: (0..rng.u8(..3)).map(|id| id.to_string()).collect(),
        named: maybe(rng, 60, |_| (licence(), Milli::ONE)).into_iter().collect(),
    }
}

pub fn sharing(rng: &mut Rng) -> SharedNode {
    let taints = maybe(rng, 20, |_| format!("{TAINT}=yes")).into_iter().collect();
    SharedNode {
        taints,
        used: Resources { cpu: maybe(rng, 30, |_| Milli(500)), ..Resources::default() },
    }
}

/// The default queue, and two more that may have a parent. Their limits grow with `factor`.
pub fn queues(rng: &mut Rng, factor: u32) -> Vec<QueueSpec> {
    let parent = maybe(rng, 30, |_| Name::resembling("team"));
    let names = [QueueSpec::default_name(), Name::resembling("a"), Name::resembling("b")];
    let mut queues: Vec<_> = names.into_iter().chain(parent.clone()).map(QueueSpec::new).collect();
    let cpus = |count: u64| Milli::whole(count * u64::from(factor));
    let preemption = [0, 70, 100][rng.usize(..3)];
    for (position, queue) in queues.iter_mut().enumerate() {
        queue.weight = rng.u16(..4).try_into().ok();
        queue.ceiling.cpu = maybe(rng, 20, |rng| cpus(rng.u64(2..=4)));
        queue.ceiling_per_user.cpu = maybe(rng, 15, |rng| cpus(rng.u64(2..=3)));
        queue.order = if rng.bool() { Order::Arrival } else { Order::ShortFirst };
        queue.preemption = chance(rng, preemption);
        queue.min_run = Some(maybe(rng, 50, |rng| span(rng, 3000)).unwrap_or_default());
        queue.allow_opt_out = true;
        queue.max_waiting = maybe(rng, 10, |rng| rng.u32(1..4) * factor);
        queue.per_gpu.cpu = maybe(rng, 20, |_| Milli::whole(2));
        if matches!(position, 1 | 2) {
            queue.parent = parent.clone();
            queue.guarantee.cpu = maybe(rng, 40, |rng| cpus(rng.u64(1..=2)));
        }
    }
    queues
}

fn task(rng: &mut Rng, is_quick: bool) -> TaskSpec {
    let role = rng.u32(..100);
    let mut task = TaskSpec {
        run: Command::Shell("true".into()),
        replicas: if is_quick { Some(rng.u32(8..30)) } else { maybe(rng, 35, |rng| rng.u32(2..5)) },
        parallelism: maybe(rng, 15, |rng| rng.u32(1..3)),
        ready: maybe(rng, 30, |_| Probe::Tcp(Port::Number(1))),
        retries: maybe(rng, 40, |rng| rng.u32(1..3)).unwrap_or(0),
        backoff: maybe(rng, 50, |rng| span(rng, 5000)),
        on_lost: if chance(rng, 15) { OnLost::Fail } else { OnLost::Retry },
        timeout: maybe(rng, 15, |rng| span(rng, 20_000)),
        grace: maybe(rng, 50, |rng| span(rng, 5000)),
        allow_failure: chance(rng, 10),
        share_retries: chance(rng, 10),
        sidecar: !is_quick && role < 15,
        finally: !is_quick && role >= 85,
        ..TaskSpec::default()
    };
    if task.retries > 0 && chance(rng, 25) {
        task.retry_on = "2-255".parse().into_iter().collect();
    }
    if !is_quick && !task.sidecar && !task.finally && chance(rng, 25) {
        let replicas = rng.u32(1..=3);
        task.replicas = Some(replicas);
        task.parallelism = None;
        task.gang = Some(Gang {
            name: maybe(rng, 50, |_| Name::resembling("gang")),
            min: maybe(rng, 30, |rng| rng.u32(1..=replicas)),
            restart: if chance(rng, 70) { Restart::Gang } else { Restart::Member },
            tolerant: chance(rng, 20),
        });
    }
    let placement = &mut task.placement;
    placement.selector.extend(maybe(rng, 5, |rng| (ZONE.to_owned(), rng.u8(..2).to_string())));
    placement.strategy = if chance(rng, 15) { Strategy::Spread } else { Strategy::Pack };
    placement.tolerate.extend(maybe(rng, 50, |_| TAINT.to_owned()));
    placement.one_per_node = chance(rng, 5);
    placement.spread_by = maybe(rng, 5, |_| ZONE.to_owned());
    if !is_quick && task.gang.is_none() && chance(rng, 15) {
        task.each = task.replicas.take().map(|count| {
            (0..count).map(|item| ganger_spec::Item::Text(item.to_string())).collect()
        });
    }
    let resources = &mut task.resources;
    resources.cpu = maybe(rng, 50, |rng| Milli(rng.u64(0..=4) * 500));
    resources.memory = maybe(rng, 15, |rng| Bytes(rng.u64(1..=2) << 30));
    resources.gpu = maybe(rng, 10, |rng| Milli([250, 500, 1000, 2000][rng.usize(..4)]));
    resources.named.extend(maybe(rng, 5, |_| (licence(), Milli::ONE)));
    task
}

/// A valid job, which may wait for some of the `earlier` ones.
pub fn job(rng: &mut Rng, earlier: &[JobId]) -> JobSpec {
    loop {
        let mut job = JobSpec::new(Name::resembling("job"), Default::default());
        job.queue = maybe(rng, 60, |rng| Name::resembling(if rng.bool() { "a" } else { "b" }));
        job.priority = maybe(rng, 50, |rng| rng.i32(-1..3));
        job.preemptible = maybe(rng, 10, |_| false);
        job.preempts = maybe(rng, 10, |_| false);
        job.labels.extend(maybe(rng, 30, |_| (crate::engine::BUDGET_LABEL.into(), String::new())));
        job.suspended = chance(rng, 2);
        job.supersede = maybe(rng, 20, |rng| rng.char('a'..='b').into());
        let snapshot = maybe(rng, 40, |rng| rng.char('a'..='c').into());
        job.labels.extend(snapshot.map(|letter| (crate::rig::SNAPSHOT_LABEL.into(), letter)));
        job.timeout = maybe(rng, 10, |rng| span(rng, 60_000));
        job.suspend_resets_timeout = job.timeout.is_some() && rng.bool();
        job.ttl = maybe(rng, 25, |rng| span(rng, 60_000));
        job.max_failures = maybe(rng, 15, |rng| rng.u32(1..3));
        if let Some(other) = rng.choice(earlier)
            && chance(rng, 25)
        {
            job.after.insert((*other).into(), JobCondition::ALL[rng.usize(..3)]);
        }
        for number in 0..rng.usize(1..=4) {
            let is_quick = chance(rng, 12);
            let name = Name::resembling(&format!("{}{number}", if is_quick { QUICK } else { "t" }));
            job.tasks.insert(name, task(rng, is_quick));
            for needed in 0..number {
                add_dependency(rng, &mut job, number, needed);
            }
        }
        if validate(&job).is_empty() {
            if chance(rng, 35) {
                rules::add(rng, &mut job);
            }
            return job;
        }
    }
}

fn add_dependency(rng: &mut Rng, job: &mut JobSpec, task: usize, needed: usize) {
    if !chance(rng, 50) {
        return;
    }
    let before = job.tasks[task].clone();
    let name = job.tasks.get_index(needed).expect("an earlier task").0.clone();
    let condition =
        Condition::ALL[if job.tasks[needed].sidecar { rng.usize(..2) } else { rng.usize(..5) }];
    let spec = &mut job.tasks[task];
    if chance(rng, 25) {
        spec.after_any.insert(name, condition);
    } else {
        spec.after.insert(name, condition);
    }
    if !validate(job).is_empty() {
        job.tasks[task] = before;
    }
}

/// Has an orchestrator add to the requests of some jobs, and choose the nodes of others. The fake
/// one knows nothing of devices, or of rules between replicas.
pub fn add_orchestrators_rules(job: &mut JobSpec, serial: u32) {
    if serial.is_multiple_of(3) {
        job.labels.insert(ADDED_CPU.into(), "0.5".into());
    }
    let is_plain =
        |task: &TaskSpec| task.resources.gpu.is_none() && !task.placement.depends_on_siblings();
    if serial.is_multiple_of(2) && job.tasks.values().all(is_plain) {
        job.labels.insert(ROAMS.into(), "yes".into());
    }
}

/// How often processes misbehave, in percent.
#[derive(Debug, Clone, Copy)]
pub struct Misbehaviour {
    pub fails: u32,
    pub ignores_stop: u32,
    pub unkillable: u32,
}

pub fn behaviour(rng: &mut Rng, rates: Misbehaviour, start: &Start) -> Behaviour {
    let spec = start.plan.task(start.task);
    let is_quick = start.plan.task_name(start.task).as_str().starts_with(QUICK) && chance(rng, 95);
    let fails = chance(rng, if is_quick { rates.fails / 8 } else { rates.fails });
    let exit = match fails.then(|| rng.u8(..10)) {
        _ if spec.memory_growth.is_some() && chance(rng, 35) => Exit::OutOfMemory,
        None => Exit::Code(0),
        Some(0) => Exit::CouldNotStart { code: 127, cause: "missing".into() },
        Some(1) => Exit::OutOfMemory,
        Some(2) => Exit::Signal(11),
        Some(3) if chance(rng, 30) => Exit::DiskFull("it took it all".into()),
        Some(code) => Exit::Code(1 + code % 2),
    };
    let runs_for = match exit {
        Exit::CouldNotStart { .. } => Some(Span::ZERO),
        _ if spec.sidecar && !fails => None,
        _ => Some(span(rng, if is_quick { 5 } else { 15_000 })),
    };
    Behaviour {
        refused: maybe(rng, rates.fails.min(20), |rng| {
            if rng.bool() { Refusal::ThisNode } else { Refusal::AnyNode }
        }),
        ready_after: spec.ready.as_ref().map(|_| span(rng, 2000)),
        obeys_after: (!chance(rng, rates.ignores_stop)).then(|| span(rng, 2000)),
        killable: !chance(rng, rates.unkillable),
        writes_output: chance(rng, 50),
        runs_for,
        exit,
    }
}
