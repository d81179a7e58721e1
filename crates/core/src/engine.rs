//! The messages between the core and an engine: effects go out, and reports come in.
//!
//! The `engine` crate states what an engine must do with them.

use std::{collections::BTreeMap, sync::Arc};

use ganger_spec::{Bytes, ItemList, JobId, Milli, Name, Resources, Span, TaskIx};
use serde::{Deserialize, Serialize};

use crate::{Amounts, Plan, RunAs, Stop, Time, units::named_amounts};

/// One launch of one replica. An id that an engine has seen is never used again.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct AttemptId(pub u64);

/// Names an allocation: room on a node, in which attempts of one task run one after another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AllocationId(pub u64);

/// A number that differs whenever a node may have forgotten what it started, as after a reboot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

/// How a job ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Succeeded,
    Failed,
    Cancelled,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn past_tense(self) -> &'static str {
        if self == Self::Cancelled { "was cancelled" } else { self.as_str() }
    }
}

/// An order to the engine. Each is idempotent, so recovery simply sends them again.
#[derive(Debug, Clone)]
pub enum Effect {
    /// Run the attempt once the earlier ones in its allocation have ended. While the engine
    /// remembers an attempt of that allocation that was withdrawn, stopped or did not exit with 0,
    /// it withdraws this one instead. An attempt that it already remembers is left alone, but for
    /// taking the new [`Placing`].
    Start(Start),
    /// Stop the attempt if it runs. If it has not started, or is unknown, report it withdrawn.
    Stop(AttemptId, Stop),
    /// Like `Stop`, but an attempt that has started is left alone.
    Withdraw(AttemptId),
    /// Ask the orchestrator whether all of this work may be evicted, and report `EvictionAnswered`.
    /// It is sent only where there are shared nodes.
    AskEviction(Arc<EvictionRequest>),
    /// The attempt's end is stored.
    Forget(AttemptId),
    /// Report every remembered attempt again, and then every node.
    Resync,
    /// The job has another plan. Bring what was made for the job as a whole into line with it. It is
    /// sent only for runs that have used a shared node.
    Resized { job: JobId, plan: Arc<Plan> },
    /// The run has no attempt left. Remove what was made for it, and report `Released`. It is sent
    /// only for runs that have used a shared node.
    Release { job: JobId, run: u32 },
    /// The run has no attempt left. Put the job's log on the disk, if there is one, and report
    /// `LogSynced`. No other effect may wait for that.
    SyncLog { job: JobId, run: u32 },
    /// The attempt has exited with 0. Read what it wrote to `$GANGER_ITEMS`, and report `ItemsRead`.
    /// No other effect may wait for that.
    ReadItems(Box<ItemsRequest>),
    /// Ask for nodes for this work, and no longer for any other. None of it may run. It is sent
    /// only after [`Report::CanAddNodes`].
    AskForNodes(Vec<Unplaced>),
}

/// All that an engine needs in order to run one attempt.
#[derive(Debug, Clone)]
pub struct Start {
    pub attempt: AttemptId,
    pub allocation: AllocationId,
    pub node: Name,
    /// A node of another incarnation ignores the start.
    pub incarnation: Incarnation,
    pub job: JobId,
    pub plan: Arc<Plan>,
    pub task: TaskIx,
    pub index: u32,
    pub replicas: u32,
    /// Counts the replica's attempts from 1, over all runs of the job.
    pub number: u32,
    /// How often policies had restarted the job, or a part of it, when the allocation was opened.
    pub restarts: u32,
    /// A small number that no other running replica of the task has.
    pub slot: u32,
    /// The ids, as in [`NodeInfo::gpus`], of the GPUs that the attempt may use.
    pub devices: Vec<String>,
    /// The cpu and the memory that are reserved for the attempt, defaults included.
    pub cpu: Milli,
    pub memory: Bytes,
    /// Whether `memory` is the attempt's limit, whatever its task says.
    pub is_limited_to_memory: bool,
    /// All the cpu that the node has.
    pub node_cpu: Milli,
    /// The attempt has been reported running. An engine that finds no trace of it must not start it
    /// again.
    pub has_started: bool,
    /// The job's verdict, for a `finally` task.
    pub verdict: Option<Verdict>,
    pub spent: Spent,
    /// The task's timeout, as `update` has left it. The core enforces it.
    pub timeout: Option<Span>,
    /// Set on a shared node.
    pub placing: Option<Box<Placing>>,
}

/// Names the attempt whose items an engine is to read.
#[derive(Debug, Clone)]
pub struct ItemsRequest {
    pub attempt: AttemptId,
    pub job: JobId,
    pub task: TaskIx,
    pub index: u32,
    pub number: u32,
    /// The account that wrote them, on a shared server.
    pub run_as: Option<RunAs>,
}

/// The terms on which an orchestrator may start an attempt.
///
/// The core knows only some of an orchestrator's rules, so the node of the start is a proposal. The
/// orchestrator may take another, and says which in [`Report::Bound`]. The core sends the start
/// again whenever the terms change.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Placing {
    /// What the attempt's queue is charged. An attempt that requests more must wait.
    pub reserved: Amounts,
    /// The attempt may be bound, but none of its processes may start. Those that wait for the same
    /// start of a gang have the same id here, and are let go together.
    pub awaits_gang: Option<AllocationId>,
    /// The nodes that it must not be bound to.
    pub avoid: Vec<Name>,
    /// The orchestrator has lately turned the job down, so a rule is at work that the core lacks.
    pub was_turned_down: bool,
    /// Room is reserved for an earlier waiter, and the proposed node keeps clear of it.
    pub is_backfill: bool,
}

impl Placing {
    pub fn covers(&self, requests: &Resources) -> bool {
        self.reserved.covers(&named_amounts(requests).collect())
    }

    pub fn reserves_exactly(&self, requests: &Resources) -> bool {
        self.reserved == named_amounts(requests).collect()
    }
}

/// Replicas that their queue admits, and that no node has room for.
#[derive(Debug, Clone)]
pub struct Unplaced {
    /// What the start of one of them would be. Its ids, its index and its node mean nothing.
    pub like: Start,
    pub count: u32,
}

/// What an orchestrator makes of one of a task's replicas, once it has added its own defaults.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RealSize {
    /// The cpu and the memory of the start from which it was made.
    pub cpu: Milli,
    pub memory: Bytes,
    pub requests: Resources,
    /// The taints that it tolerates beyond those of its placement.
    pub tolerate: Vec<String>,
}

impl Start {
    /// The most memory that the attempt may use.
    pub fn memory_limit(&self) -> Option<Bytes> {
        if self.is_limited_to_memory {
            Some(self.memory)
        } else {
            self.plan.memory_limit(self.task)
        }
    }

    /// Whether the attempt has files to bring in or take out: a snapshot, or outputs.
    pub fn has_files_to_move(&self) -> bool {
        self.plan.has_files_to_move(self.task)
    }

    /// Whether the attempt gets `$GANGER_ITEMS`, because another task takes its items from there.
    pub fn writes_items(&self) -> bool {
        self.plan.is_source(self.task)
    }
}

/// Work that the scheduler would evict for one waiting job. Only all of it together makes enough
/// room, so an engine lets all of it go or none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EvictionRequest {
    pub claimant: Claimant,
    pub victims: Vec<Victim>,
    /// Tells the request from an earlier one for the same work.
    pub asked: Time,
}

/// The task for which work is evicted, and its job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claimant {
    pub job: JobId,
    pub name: Name,
    pub task: TaskIx,
}

/// Attempts of one job that can only be evicted together.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Victim {
    pub job: JobId,
    pub attempts: Vec<AttemptId>,
}

/// What a replica, its task and its job had used up when an attempt began. An engine whose attempts
/// can outlive the store keeps this with each, for a [takeover](crate::Core::take_over).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    pub(crate) failures: u32,
    pub(crate) losses: u32,
    pub(crate) evictions: u32,
    pub(crate) shared_failures: u32,
    pub(crate) restarts: u32,
    pub(crate) counted_restarts: u32,
}

/// What an engine reports of a node: its size, its devices and its labels.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeInfo {
    pub name: Name,
    pub incarnation: Incarnation,
    pub cpu: Milli,
    pub memory: Bytes,
    /// What to put in `CUDA_VISIBLE_DEVICES` for each GPU.
    pub gpus: Vec<String>,
    /// The GPUs that something outside Ganger is using. They are passed over.
    pub busy_gpus: Vec<String>,
    pub named: BTreeMap<Name, Milli>,
    pub labels: BTreeMap<String, String>,
    /// Set on a node of an orchestrator, which has other tenants and may turn a start down. No
    /// start is committed ahead there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<SharedNode>,
}

/// What an orchestrator adds to a node that Ganger shares with other tenants.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SharedNode {
    /// Each is `KEY=VALUE:EFFECT`, and keeps away tasks that do not tolerate it.
    pub taints: Vec<String>,
    /// What the other tenants have reserved.
    pub used: Resources,
}

/// What keeps an attempt from starting, once it has room.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub message: String,
}

/// The kinds of [`Obstacle`]. Each has a code of its own in replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ObstacleKind {
    ImageUnavailable,
    QuotaExceeded,
    /// The orchestrator's own rules keep it off the node.
    NotPlaced,
    /// Another job, or something that is not Ganger's, has a name that it needs.
    NameInUse,
    /// Something else that it needs is missing, or slow.
    NotStarted,
    NoPort,
    NoDiskSpace,
    NoInode,
    NoDescriptor,
    /// The machine or the account may have no more processes, or lacks the memory for one.
    NoProcess,
    /// The process that must start the attempt does not answer.
    Unresponsive,
    /// Its images, files or ports are taking a while to set up.
    Preparing,
}

impl ObstacleKind {
    /// Whether the attempt exists in an orchestrator meanwhile, as a pod that has not started does.
    /// Such an attempt counts among the running ones, as it does for the orchestrator.
    pub(crate) fn is_orchestrators(self) -> bool {
        matches!(
            self,
            Self::ImageUnavailable
                | Self::QuotaExceeded
                | Self::NotPlaced
                | Self::NameInUse
                | Self::NotStarted
        )
    }

    /// Whether the wait is the machine's fault, and so must not use up the job's `timeout`.
    pub(crate) fn is_machines_fault(self) -> bool {
        !self.is_orchestrators() && self != Self::Preparing
    }
}

/// What an engine says has happened, or exists. A report may be late, repeated or lost.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Report {
    /// The node can be reached. Reports about one node, unlike those about attempts, keep their
    /// order.
    Node(NodeInfo),
    NodeUnreachable(Name),
    /// The node is unreachable, and no longer part of the cluster.
    NodeRemoved(Name),
    /// The engine sees nothing. No node counts as reachable, or comes any closer to being lost,
    /// until it is reported again.
    Blind,
    /// The cluster may grow in answer to [`Effect::AskForNodes`]. Each resync repeats this.
    CanAddNodes,
    /// The orchestrator has given the attempt this node, for good. The report keeps its order with
    /// those about nodes, and each resync repeats it before them.
    Bound {
        attempt: AttemptId,
        node: Name,
        incarnation: Incarnation,
    },
    /// A replica of the task is not as the core supposes. If that is an attempt, and it requests
    /// more than is reserved, it waits for a start that covers it, or for a stop.
    Sized {
        job: JobId,
        task: TaskIx,
        attempt: Option<AttemptId>,
        size: Box<RealSize>,
    },
    /// The attempt has not started yet, and may still.
    HeldUp(AttemptId, Obstacle),
    /// Like `Withdrawn`, but nobody asked. `by_node` says that another node may do.
    Refused {
        attempt: AttemptId,
        obstacle: Obstacle,
        by_node: bool,
    },
    /// The orchestrator has itself begun to stop the attempt, which is how it charges a budget for
    /// an `AskEviction`.
    Evicting(AttemptId, Claimant),
    /// The answer to `AskEviction`. It is a yes if nothing is `spared`. A no may also name other
    /// attempts that it would be useless to ask for.
    EvictionAnswered {
        request: Arc<EvictionRequest>,
        spared: Vec<AttemptId>,
    },
    Released {
        job: JobId,
        run: u32,
    },
    /// The answer to `SyncLog`. An error says why the log may not be on the disk.
    LogSynced {
        job: JobId,
        run: u32,
        outcome: Result<(), String>,
    },
    /// The answer to `ReadItems`. An error says why the items cannot be used.
    ItemsRead(AttemptId, Result<ItemList, String>),
    /// The attempt has started. This may be left out for one that ends first. `log_from` is an
    /// offset in the job's log before which the attempt wrote nothing.
    Running {
        attempt: AttemptId,
        started: Time,
        ready: bool,
        log_from: u64,
        /// Where the controller's machine reaches its first named port, if it is an instance of a
        /// service.
        address: Option<std::net::SocketAddr>,
    },
    /// What a running attempt has made of its GPUs so far. It comes every few seconds, and only
    /// where they can be measured.
    GpusSampled {
        attempt: AttemptId,
        usage: GpuUsage,
        /// For how long it has been seen to leave all of them idle.
        idle_for: Span,
    },
    /// These processes have outlasted SIGKILL. `Ended` follows if they ever go.
    Stuck {
        attempt: AttemptId,
        processes: String,
    },
    /// Every process is gone and the log is complete.
    Ended(AttemptId, Ending),
    /// The engine knows of no start, and will make none. One that was seen to run counts as lost.
    Withdrawn(AttemptId),
}

/// How an attempt ended, what it used, and where its output is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub started: Time,
    pub ended: Time,
    pub exit: Exit,
    /// The stop signal was sent before the main process ended, so even exit 0 is no success.
    pub stopped: bool,
    /// Its readiness probe had passed.
    pub ready: bool,
    pub usage: Usage,
    /// All of the attempt's output lies between these offsets of the job's log. They are equal
    /// if it had none.
    pub log: [u64; 2],
    /// The offset at which the attempt's last lines begin.
    pub log_tail: u64,
}

impl Ending {
    /// The ending of an attempt that was not stopped or ready, and used and wrote nothing.
    pub fn bare(started: Time, ended: Time, exit: Exit) -> Self {
        Self {
            started,
            ended,
            exit,
            stopped: false,
            ready: false,
            usage: Usage::default(),
            log: [0; 2],
            log_tail: 0,
        }
    }

    /// Whether the attempt may have written to the job's log.
    pub fn has_output(&self) -> bool {
        self.log[0] != self.log[1]
    }
}

/// The way in which an attempt's main process ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(u8),
    Signal(u8),
    OutOfMemory,
    /// `code` is what a shell would give: 127 for a missing program, otherwise 126.
    CouldNotStart {
        code: u8,
        cause: String,
    },
    /// The outcome cannot be known, through no fault of the task's.
    Lost(String),
    /// Something other than Ganger stopped it. It is treated as a loss.
    Evicted(String),
    /// The engine stopped it because its `live` probe failed. `stopped` is then false.
    Unhealthy(String),
    /// The process exited with 0, but its `outputs` are not stored.
    OutputsNotKept(String),
    /// The engine killed it because its job was filling a disk that the server needs.
    DiskFull(String),
    /// The engine killed it because its job took its owner over their quota.
    OverDiskQuota(String),
    /// An orchestrator stopped it at the deadline that it was given.
    PastDeadline(Span),
    /// An orchestrator stopped it for using more storage than it was given.
    OverStorageLimit(String),
    /// The process exited with 0, but what it wrote to `$GANGER_ITEMS` cannot be used.
    BadItems(String),
}

impl Exit {
    /// The status that a shell would report.
    pub fn code(&self) -> Option<u8> {
        match self {
            Self::Code(code) | Self::CouldNotStart { code, .. } => Some(*code),
            Self::Signal(signal) => Some(signal.saturating_add(128)),
            Self::OutOfMemory => Some(137),
            Self::Lost(_)
            | Self::Evicted(_)
            | Self::Unhealthy(_)
            | Self::OutputsNotKept(_)
            | Self::BadItems(_)
            | Self::DiskFull(_)
            | Self::OverDiskQuota(_)
            | Self::PastDeadline(_)
            | Self::OverStorageLimit(_) => None,
        }
    }

    pub fn is_loss(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Evicted(_))
    }
}

/// The resources that an attempt really used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub cpu: Span,
    pub peak_memory: Bytes,
}

/// The sum of samples of the GPUs that an attempt has reserved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuUsage {
    /// How often a device's utilization was read, and the sum of those readings.
    pub samples: u64,
    pub percent_sum: u64,
    /// The most that its processes had of any one device's memory.
    pub peak_memory: Bytes,
}
