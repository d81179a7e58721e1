//! A queue: a share of the cluster, and the rules for the jobs in it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{Bytes, Name, Resources, Span};

/// A queue: a share of the cluster, and the rules for the jobs that wait and run in it. Queues form
/// a tree, and only its leaves take jobs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QueueSpec {
    pub name: Name,
    /// The queue of whose share this one's is a part. Only queues without children take jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Name>,
    /// The queue's share beside its siblings', of what is beyond their guarantees. The default is
    /// 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u16>, minimum = 1)]
    pub weight: Option<std::num::NonZeroU16>,
    /// Guarantees aside, the queue is served before its siblings of lower precedence, whatever their
    /// shares. The default is 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub precedence: i32,
    /// The queue is served first while it has less than this. What it leaves idle is lent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guarantee: Resources,
    /// The queue never has more than this of the resources named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ceiling: Resources,
    /// The queue refuses new jobs. The jobs that it has go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closed: bool,
    /// The queue takes jobs and starts none. What runs goes on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The queue refuses new jobs while this many have yet to start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_waiting: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Order,
    /// The queue's tasks may be evicted: for its own jobs of higher priority, and for other queues
    /// when it is over its share.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preemption: bool,
    /// How long an attempt runs before it may be evicted. The default is 1m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_run: Option<Span>,
    /// The queue's jobs may say `preemptible: false`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_opt_out: bool,
    /// The `cpu` and `memory`, for each GPU, of tasks that ask for GPUs and do not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub per_gpu: Resources,
    /// The `timeout` of jobs that state none. The default is the parent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_timeout: Option<Span>,
    /// The longest `timeout` that a job or a task may have, here and in the queues within.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_timeout: Option<Span>,
    /// The `memory` of tasks that state none. The default is the parent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_memory: Option<Bytes>,
    /// Whose jobs this queue and the queues within it take. The default is everybody's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allow: Option<Allow>,
    /// An attempt that leaves all its GPUs idle for this long is stopped, and has failed. It holds
    /// in the queue's children too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_gpu_timeout: Option<Span>,
    /// No one user has more than this in the queue, of the resources named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ceiling_per_user: Resources,
    /// The queue refuses a user's new jobs while this many of theirs have yet to start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_waiting_per_user: Option<u32>,
    /// The highest priority that users who are not admins may give a job. The default is 0 on a
    /// shared server, and else no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_priority: Option<i32>,
    /// Whether users who have had less go first. The default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fair_share: Option<bool>,
}

/// The users whose jobs a queue takes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// Names of accounts or tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<Name>,
    /// Names of Unix groups, on a shared server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

impl Allow {
    pub fn admits(&self, user: &Name, groups: &[String]) -> bool {
        self.users.contains(user) || self.groups.iter().any(|group| groups.contains(group))
    }
}

/// How jobs of one priority and equal share are lined up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// By arrival, with work that is expected to be long and large put back by a bounded time.
    #[default]
    ShortFirst,
    Arrival,
}

impl QueueSpec {
    pub fn new(name: Name) -> Self {
        Self { name, ..Self::default() }
    }

    /// The queue of jobs that name none. It always exists.
    pub fn default_name() -> Name {
        Name::default()
    }

    pub fn weight(&self) -> u16 {
        self.weight.map_or(1, u16::from)
    }

    pub fn min_run(&self) -> Span {
        self.min_run.unwrap_or(Span::secs(60))
    }
}
