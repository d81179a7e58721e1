//! Queues with limits for their jobs, tasks whose memory grows, and changes to jobs that exist.

use fastrand::Rng;
use ganger_api::{JobUpdate, Retry};
use ganger_spec::{Allow, Bytes, Indexes, JobId, JobSpec, Milli, QueueSpec, Resources, Span};

use crate::{
    engine::ROAMS,
    random::{chance, maybe, span},
    rig::{Request, user},
};

/// The default memory of the queues that have one.
pub const DEFAULT_MEMORY: Bytes = Bytes(256 << 20);

pub fn add_job_limits(rng: &mut Rng, queues: &mut [QueueSpec]) {
    for queue in queues {
        queue.default_timeout = maybe(rng, 30, |rng| Span::secs(rng.u64(5..20)));
        queue.max_timeout = maybe(rng, 30, |rng| Span::secs(rng.u64(20..70)));
        queue.default_memory = maybe(rng, 30, |_| DEFAULT_MEMORY);
        queue.allow = maybe(rng, 20, |_| Allow { users: vec![user()], groups: Vec::new() });
    }
}

pub fn add_memory_growth(rng: &mut Rng, job: &mut JobSpec) {
    for task in job.tasks.values_mut() {
        if chance(rng, 60) {
            task.resources.memory.get_or_insert(Bytes(512 << 20));
            task.memory_growth = Some(Milli([1500, 2000, 3000][rng.usize(..3)]));
        }
    }
}

/// A request that changes the job or names some of its replicas, with a name for the tally.
pub fn mending(
    rng: &mut Rng,
    id: JobId,
    job: &JobSpec,
    has_ended: bool,
) -> (&'static str, Request) {
    let position = rng.usize(..job.tasks.len());
    let (name, task) = job.tasks.get_index(position).expect("a task of the job");
    let mut index = || rng.u64(..task.replica_count().max(1));
    let [one, from, to] = [index(), index(), index()];
    let indexes = Indexes::parse_unordered(&format!("{one},{}-{}", from.min(to), from.max(to)))
        .expect("a list of indexes");
    // The fake orchestrator knows nothing of devices.
    let roams = job.labels.contains_key(ROAMS);
    let resources = Resources {
        cpu: maybe(rng, 60, |rng| Milli(rng.u64(1..=4) * 500)),
        memory: Some(Bytes(rng.u64(1..=4) << 29)),
        gpu: maybe(rng, 15, |rng| Milli::whole(rng.u64(..2))).filter(|_| !roams),
        ..Resources::default()
    };
    let task = rng.bool().then(|| name.clone());
    match rng.u8(..5) {
        0 => {
            let ttl = Some(span(rng, 100_000));
            ("set the ttl", Request::Update(id, JobUpdate { ttl, ..JobUpdate::default() }))
        }
        1 if has_ended => {
            let retry =
                Retry { task: Some(name.clone()), indexes: Some(indexes), ..Retry::default() };
            ("retry a range", Request::Retry(id, retry))
        }
        2 if has_ended => {
            let mut edited = Box::new(job.clone());
            if let Some(replicas) = &mut edited.tasks[position].replicas {
                *replicas += 1;
            }
            (
                "retry with a file",
                Request::Retry(id, Retry { job: Some(edited), ..Retry::default() }),
            )
        }
        _ if has_ended => {
            let timeout =
                if task.is_none() { maybe(rng, 40, |rng| span(rng, 90_000)) } else { None };
            let retry = Retry { task, resources, timeout, ..Retry::default() };
            ("retry with resources", Request::Retry(id, retry))
        }
        1 => ("cancel a range", Request::CancelReplicas(id, name.clone(), indexes)),
        _ => {
            let update = JobUpdate { task, resources, ..JobUpdate::default() };
            ("update resources", Request::Update(id, update))
        }
    }
}
