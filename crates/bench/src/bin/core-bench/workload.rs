//! The nodes, queues and jobs that are scheduled.

use std::{collections::BTreeMap, fmt::Display};

use fastrand::Rng;
use ganger_core::NodeInfo;
use ganger_spec::{Bytes, Command, JobSpec, Milli, Name, QueueSpec, Resources, TaskSpec};

const QUEUES: u16 = 4;
const USERS: u32 = 50;
/// The CPUs, GiB of memory and GPUs that one replica asks for. Each is as likely as the next.
const REQUESTS: [[u64; 3]; 8] =
    [[1, 2, 0], [1, 2, 0], [2, 4, 0], [2, 16, 0], [4, 8, 0], [4, 8, 0], [8, 32, 0], [2, 8, 1]];

/// What the jobs of a cluster are like.
#[derive(Clone, Copy)]
pub enum Workload {
    /// Arrays of ten replicas, in several sizes, from many users in several queues.
    Mixed,
    /// One user's jobs of one replica, which all ask for the same.
    OneSize,
    /// The same, but each asks for a page of memory more than the last.
    ManySizes,
}

/// A job, with its submitter.
pub struct Request {
    pub owner: Name,
    pub spec: JobSpec,
}

impl Workload {
    pub fn replicas_per_job(self) -> u32 {
        match self {
            Self::Mixed => 10,
            Self::OneSize | Self::ManySizes => 1,
        }
    }

    /// Makes the job that follows `earlier` others.
    pub fn job(self, earlier: u64, rng: &mut Rng) -> Request {
        let (resources, queue, user) = match self {
            Self::Mixed => {
                let [cpus, gibibytes, gpus] = REQUESTS[rng.usize(..REQUESTS.len())];
                (resources(cpus, gibibytes << 30, gpus), rng.u16(1..=QUEUES), rng.u32(..USERS))
            }
            Self::OneSize => (resources(1, 1 << 30, 0), 1, 0),
            Self::ManySizes => (resources(1, (1 << 30) + (earlier << 12), 0), 1, 0),
        };
        let task = TaskSpec {
            run: Command::Shell("true".into()),
            replicas: Some(self.replicas_per_job()),
            resources,
            ..TaskSpec::default()
        };
        let spec = JobSpec {
            queue: Some(name("queue", queue)),
            ..JobSpec::new(name("job", rng.u32(..1000)), [(name("task", 0), task)].into())
        };
        Request { owner: name("user", user), spec }
    }
}

fn resources(cpus: u64, bytes: u64, gpus: u64) -> Resources {
    Resources {
        cpu: Some(Milli::whole(cpus)),
        memory: Some(Bytes(bytes)),
        gpu: (gpus > 0).then_some(Milli::whole(gpus)),
        ..Resources::default()
    }
}

pub fn queues() -> Vec<QueueSpec> {
    let queue =
        |n: u16| QueueSpec { weight: n.try_into().ok(), ..QueueSpec::new(name("queue", n)) };
    (1..=QUEUES).map(queue).collect()
}

/// One node in five has GPUs.
pub fn node(number: usize) -> NodeInfo {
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

fn name(kind: &str, number: impl Display) -> Name {
    Name::resembling(&format!("{kind}-{number}"))
}
