//! The bodies and query strings of requests about jobs.

use std::collections::BTreeMap;

use ganger_spec::{
    Concurrency, Digest, Indexes, JobCondition, JobId, JobRef, JobSpec, Name, Resources, Span,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    job::{Job, Kind},
    state::{JobState, TaskState},
};

/// Jobs to run.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    /// The jobs, which are accepted all together or not at all. A job's `after` and `after_any` may
    /// name one earlier in the list.
    pub jobs: Vec<JobSpec>,
    /// The absolute path in which tasks run. The default is the home of the server's account.
    #[serde(default)]
    pub folder: Option<String>,
    /// The submitter's environment, for the jobs that capture it.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// An idempotency key. A request that repeats a key gets the jobs of the first, for as long as
    /// they are kept.
    #[serde(default)]
    pub key: Option<String>,
    /// A snapshot that the caller has uploaded. Tasks run in a copy of it, and not in `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Digest>,
}

/// Narrows an action to one task, or to one replica of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Part {
    #[serde(default)]
    pub task: Option<Name>,
    #[serde(default)]
    pub index: Option<u32>,
}

/// A request to cancel a job, or only one of its tasks or replicas.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    #[serde(default)]
    pub task: Option<Name>,
    #[serde(default)]
    pub index: Option<u32>,
    /// Several replicas of the task, in place of `index`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    /// Kill at once, and skip `finally`.
    #[serde(default)]
    pub force: bool,
}

/// A request for a new run of a finished job, with what did not succeed. Any change is kept for
/// later runs.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retry {
    #[serde(default)]
    pub task: Option<Name>,
    #[serde(default)]
    pub index: Option<u32>,
    /// Several replicas of the task, in place of `index`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    /// New amounts for `task`, or else for the tasks that failed.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub resources: Resources,
    /// The job's timeout. With `task`, the timeout of each of that task's attempts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Span>,
    /// The timeout of each attempt of `task`, or else of every main task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_timeout: Option<Span>,
    /// Variables for every task. Only the job's owner may give them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The job as its owner has edited it. The other changes are made to this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Box<JobSpec>>,
}

impl From<Part> for Retry {
    fn from(Part { task, index }: Part) -> Self {
        Self { task, index, ..Self::default() }
    }
}

impl Retry {
    pub fn changes_what_runs(&self) -> bool {
        self.job.is_some() || !self.env.is_empty()
    }

    pub fn changes_anything(&self) -> bool {
        self.changes_what_runs()
            || !self.resources.is_empty()
            || self.timeout.is_some()
            || self.task_timeout.is_some()
    }
}

/// What can be changed in a job that has not ended. The `ttl` can be changed afterwards too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobUpdate {
    pub priority: Option<i32>,
    /// The job's timeout, counted from its first launch. With `task`, the timeout of each of that
    /// task's attempts.
    pub timeout: Option<Span>,
    /// The most replicas of a task that may run at once.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub parallelism: Option<std::num::NonZeroU32>,
    /// The one task whose timeout, parallelism or resources are meant. Without it, the parallelism
    /// is set for every array, and the resources for every main task that has replicas waiting.
    pub task: Option<Name>,
    /// The queue to move the job to.
    pub queue: Option<Name>,
    /// How long the job and its logs are kept, counted from its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Span>,
    /// New amounts for the replicas that have yet to start.
    #[serde(default, skip_serializing_if = "Resources::is_empty")]
    pub resources: Resources,
    /// The key under which the job takes turns, and its limit. A job that runs then has a turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency: Option<Concurrency>,
    /// The earliest time at which the job may start. One that has passed releases it. Like `after`
    /// and `after_any`, it is refused while an attempt runs or starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<jiff::Timestamp>,
    /// The jobs to wait for. If this or `after_any` is given, both are replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<BTreeMap<JobRef, JobCondition>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after_any: Option<BTreeMap<JobRef, JobCondition>>,
    /// Labels to set, or with null to remove. Others stay.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, Option<String>>,
}

/// The options of a suspend.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SuspendQuery {
    /// Leave the job as it is, unless it waits with no attempt running or starting.
    pub if_waiting: Option<bool>,
}

/// Which jobs to list. A job must pass every filter.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// Only jobs in one of these states, separated by commas.
    pub state: Option<String>,
    /// Only jobs with this name. Instances of a service are listed only when it is given.
    pub name: Option<Name>,
    pub queue: Option<Name>,
    /// Only jobs with this label: `NAME=VALUE`, or `NAME` for any value.
    pub label: Option<String>,
    /// Only this user's jobs.
    pub owner: Option<Name>,
    /// Only jobs that had not ended by this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<jiff::Timestamp>,
    /// Only jobs older than this one, for paging. The newest come first.
    pub before: Option<JobId>,
    /// Only jobs newer than this one. It bounds the work of a filter that few jobs pass.
    pub after: Option<JobId>,
    /// Only jobs with this text in the name, the owner or a label's value, in upper or lower case.
    pub search: Option<String>,
    /// The most jobs to list. The default is 100, and the maximum 10,000.
    pub limit: Option<usize>,
}

/// How much of a job to describe.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    /// The most tasks to describe. The default is 1,000.
    pub tasks: Option<usize>,
    /// Describe only this task.
    pub task: Option<Name>,
}

/// What to wait for, or to watch.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// The run to wait for. The default is the current one.
    pub run: Option<u32>,
    /// In a watch, send only the events after this `seq`. The default is all those of the run.
    pub after: Option<u64>,
}

/// Which of a job's replicas to list.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplicasQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// Several replicas of the task, in place of `index`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    pub state: Option<TaskState>,
    /// The `next` of the page before.
    pub from: Option<String>,
    /// The most replicas on a page. The default is 100, and the maximum 10,000.
    pub limit: Option<usize>,
}

/// Which of a job's finished attempts to list.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttemptsQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// The most attempts to list. The default is 100, and the maximum 10,000.
    pub limit: Option<usize>,
}

/// Which of a job's output to read.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogsQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// Several replicas of the task, in place of `index`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indexes: Option<Indexes>,
    /// Only this attempt. The default is each replica's latest, and any that follow.
    pub attempt: Option<u32>,
    /// Read every attempt.
    pub all: Option<bool>,
    /// Go on until the job, or the chosen task, has ended.
    pub follow: Option<bool>,
    /// Begin with this many of each replica's last lines.
    pub tail: Option<u32>,
    /// Leave out what was written before this time.
    #[param(value_type = Option<String>, format = DateTime)]
    pub since: Option<jiff::Timestamp>,
    /// The `next` of the last chunk received.
    pub from: Option<String>,
}

/// The options of a submit.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SubmitQuery {
    /// The caller is about to follow the jobs' logs with the header `ganger-attached`. Rather than
    /// drop output that it has not read, tasks wait for it, unless it stays away for 15 seconds.
    pub attached: Option<bool>,
}

/// Which events to list.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    pub job: Option<JobRef>,
    /// Start after this `seq`. The default is all of one job's events, or the last 100 of all.
    pub after: Option<u64>,
    /// Keep sending new events: for one job until it has ended, and otherwise without end.
    pub follow: Option<bool>,
}

/// What a [`ListQuery`] looks at, besides a job's state. It is known before a job is described.
#[derive(Clone, Copy)]
pub struct ListFacts<'a> {
    pub id: JobId,
    pub name: &'a Name,
    pub kind: Kind,
    pub owner: &'a Name,
    pub queue: &'a Name,
    pub labels: &'a BTreeMap<String, String>,
    pub ended_at: Option<jiff::Timestamp>,
}

impl ListQuery {
    pub fn admits_state(&self, state: JobState) -> bool {
        let is_among = |states: &String| states.split(',').any(|asked| asked == state.as_str());
        self.state.as_ref().is_none_or(is_among)
    }

    /// Whether the job passes the query's filters.
    pub fn admits(&self, job: &Job) -> bool {
        let Job { id, name, kind, owner, queue, labels, ended_at, .. } = job;
        let facts =
            ListFacts { id: *id, name, kind: *kind, owner, queue, labels, ended_at: *ended_at };
        self.admits_state(job.state) && self.admits_facts(facts)
    }

    /// Whether the job passes all filters but that of its state.
    pub fn admits_facts(&self, job: ListFacts) -> bool {
        let ListFacts { id, name, kind, owner, queue, labels, ended_at } = job;
        let has_label = |label: &String| match label.split_once('=') {
            Some((name, value)) => labels.get(name).is_some_and(|own| own == value),
            None => labels.contains_key(label),
        };
        let mentions = |text: &String| {
            let text = text.to_lowercase();
            let own = [name.as_str(), owner.as_str()];
            let mut fields = own.into_iter().chain(labels.values().map(String::as_str));
            fields.any(|field| field.to_lowercase().contains(&text))
        };
        self.search.as_ref().is_none_or(mentions)
            && self.queue.as_ref().is_none_or(|asked| asked == queue)
            && self.owner.as_ref().is_none_or(|asked| asked == owner)
            && self.label.as_ref().is_none_or(has_label)
            && self.after.is_none_or(|after| after < id)
            && self.since.zip(ended_at).is_none_or(|(since, ended)| since <= ended)
            // Instances come and go, and are listed only to those who ask for their service.
            && self.name.as_ref().map_or(kind != Kind::Instance, |asked| asked == name)
    }
}
