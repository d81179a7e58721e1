//! Random nodes, queues and jobs for the model, and each of them as the core is told of it.

use fastrand::Rng;
use ganger_core::{Exit, NodeInfo, SharedNode, Start, Time};
use ganger_spec::{
    Bytes, Command, Gang, JobSpec, Milli, Name, Order, QueueSpec, Resources, Restart, Span,
    TaskSpec,
};

use super::model::{Job, Node, NodeIx, NodeState, Queue, QueueIx, Size};
use crate::{
    engine::{Behaviour, plain_node},
    random::{chance, maybe},
    workload::ZONE,
};

pub const LONGEST_SECS: u64 = 600;

/// How much a seed's jobs differ. Where they are alike in most ways, the remaining rules decide.
pub struct Mix {
    users: u8,
    priorities: i32,
    largest: Size,
    /// The percentages of jobs that have a timeout, and that select a zone.
    timeouts: u32,
    selectors: u32,
}

impl Mix {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            users: rng.u8(1..=4),
            priorities: rng.i32(1..=3),
            largest: Size([[1, 4, 8][rng.usize(..3)], [1, 8][rng.usize(..2)], rng.u64(..=2)]),
            timeouts: [50, 100, 100][rng.usize(..3)],
            selectors: [0, 30][rng.usize(..2)],
        }
    }

    pub fn priority(&self, rng: &mut Rng) -> i32 {
        rng.i32(0..self.priorities)
    }

    pub fn job(&self, rng: &mut Rng, queues: &[Queue], now: Time) -> Job {
        let is_leaf = |queue: &QueueIx| queues.iter().all(|other| other.parent != Some(*queue));
        let leaves: Vec<_> = (0..queues.len()).filter(is_leaf).collect();
        let Size([cpus, memory, gpus]) = self.largest;
        let gpus = maybe(rng, 30, |rng| rng.u64(..=gpus)).unwrap_or(0);
        let replicas = maybe(rng, 40, |rng| rng.u64(2..=6)).unwrap_or(1);
        let is_gang = replicas > 1 && cpus > 1 && chance(rng, 30);
        // An array without a timeout would be judged by a learned duration, which the model lacks.
        let has_timeout = chance(rng, self.timeouts) || (replicas > 1 && !is_gang);
        Job {
            queue: rng.choice(leaves).expect("a queue"),
            user: rng.u8(..self.users),
            priority: self.priority(rng),
            each: Size([rng.u64(1..=cpus), rng.u64(1..=memory), gpus]),
            zone: maybe(rng, self.selectors, |rng| rng.u8(..2)),
            timeout: has_timeout.then(|| Span::secs(rng.u64(2..=LONGEST_SECS))),
            is_gang,
            waiting: replicas,
            since: now,
        }
    }
}

pub fn node(rng: &mut Rng) -> Node {
    let size = Size([rng.u64(2..=10), rng.u64(8..=24), rng.u64(..=4)]);
    Node { size, zone: rng.u8(..2), state: NodeState::Ready }
}

/// One queue, or a few that may form a tree.
pub fn queues(rng: &mut Rng, nodes: usize) -> Vec<Queue> {
    let mut queues: Vec<Queue> = Vec::new();
    for position in 0..[1, 1, 2, 3, 5][rng.usize(..5)] {
        let parent = (position > 1 && rng.bool()).then(|| rng.usize(1..position));
        if let Some(parent) = parent {
            queues[parent].guarantee = 0;
        }
        queues.push(Queue {
            parent,
            weight: rng.u16(1..=3),
            precedence: i32::from(chance(rng, 20)),
            guarantee: maybe(rng, 30, |rng| rng.u64(1..=4 * nodes as u64)).unwrap_or(0),
            fair_share: chance(rng, 80),
        });
    }
    queues
}

/// A process succeeds within its timeout, and is too slow for any start to be committed ahead.
pub fn behaviour(rng: &mut Rng, start: &Start) -> Behaviour {
    let longest = start.timeout.map_or(LONGEST_SECS, |timeout| timeout.as_micros() / 1_000_000);
    Behaviour {
        refused: None,
        runs_for: Some(Span::secs(rng.u64(1..longest))),
        exit: Exit::Code(0),
        ready_after: None,
        obeys_after: None,
        killable: true,
        writes_output: false,
    }
}

pub fn node_name(node: NodeIx) -> Name {
    Name::resembling(&format!("n{node}"))
}

fn queue_name(queue: QueueIx) -> Name {
    Name::resembling(&format!("q{queue}"))
}

/// The node is an orchestrator's, where a job that fits no node waits and is not refused.
pub fn node_info(position: NodeIx, node: &Node) -> NodeInfo {
    let Size([cpus, memory, gpus]) = node.size;
    NodeInfo {
        memory: Bytes(memory << 30),
        gpus: (0..gpus).map(|id| id.to_string()).collect(),
        labels: [(ZONE.to_owned(), node.zone.to_string())].into(),
        shared: Some(SharedNode::default()),
        ..plain_node(node_name(position), cpus)
    }
}

pub fn queue_spec(position: QueueIx, queue: &Queue) -> QueueSpec {
    let mut spec = QueueSpec::new(queue_name(position));
    spec.parent = queue.parent.map(queue_name);
    spec.weight = queue.weight.try_into().ok();
    spec.precedence = queue.precedence;
    spec.guarantee.cpu = (queue.guarantee > 0).then(|| Milli::whole(queue.guarantee));
    spec.fair_share = Some(queue.fair_share);
    spec.order = Order::Arrival;
    spec
}

/// Each job has a name of its own, so that none inherits a learned duration.
pub fn job_spec(number: usize, job: &Job) -> JobSpec {
    let Size([cpus, memory, gpus]) = job.each;
    let gang = Gang { name: None, min: None, restart: Restart::Gang, tolerant: false };
    let mut task = TaskSpec {
        run: Command::Shell("true".into()),
        replicas: Some(job.waiting as u32),
        gang: job.is_gang.then_some(gang),
        timeout: job.timeout,
        resources: Resources {
            cpu: Some(Milli::whole(cpus)),
            memory: Some(Bytes(memory << 30)),
            gpu: (gpus > 0).then(|| Milli::whole(gpus)),
            ..Resources::default()
        },
        ..TaskSpec::default()
    };
    task.placement.selector.extend(job.zone.map(|zone| (ZONE.to_owned(), zone.to_string())));
    let mut spec = JobSpec::new(Name::resembling(&format!("job{number}")), Default::default());
    spec.tasks.insert(Name::resembling("main"), task);
    spec.queue = Some(queue_name(job.queue));
    spec.priority = Some(job.priority);
    spec.labels.insert("owner".into(), format!("user{}", job.user));
    spec
}
