//! Request bodies and query strings.

use std::collections::BTreeMap;

use ganger_spec::{JobSpec, Name};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::TaskState;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submit {
    /// Accepted all together or not at all. A job's `after` may name one earlier in the list.
    pub jobs: Vec<JobSpec>,
    /// The absolute path in which tasks run. The default is the home of the server's account.
    #[serde(default)]
    pub folder: Option<String>,
    /// The submitter's environment, for the jobs that capture it.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// A request that repeats a key gets the jobs of the first, for as long as they are kept.
    #[serde(default)]
    pub key: Option<String>,
    /// A snapshot that the caller has uploaded. Tasks run in a copy of it, and not in `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<ganger_spec::Digest>,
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

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Cancel {
    #[serde(default)]
    pub task: Option<Name>,
    #[serde(default)]
    pub index: Option<u32>,
    /// Kill at once, and skip `finally`.
    #[serde(default)]
    pub force: bool,
}

/// What can be changed in a job that has not ended.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobUpdate {
    pub priority: Option<i32>,
    /// The job's, counted from its first launch. With `task`, that of each of the task's attempts.
    pub timeout: Option<ganger_spec::Span>,
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub parallelism: Option<std::num::NonZeroU32>,
    /// The one task whose timeout or parallelism is meant. The default for parallelism is every array.
    pub task: Option<Name>,
    pub queue: Option<Name>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// States, separated by commas.
    pub state: Option<String>,
    pub name: Option<Name>,
    pub queue: Option<Name>,
    /// `NAME=VALUE`, or `NAME` for any value.
    pub label: Option<String>,
    /// Only jobs older than this one, for paging. The newest come first.
    pub before: Option<ganger_spec::JobId>,
    /// Only jobs newer than this one. It bounds the work of a filter that few jobs pass.
    pub after: Option<ganger_spec::JobId>,
    /// Text in the name, the owner or a label's value, in either case.
    pub search: Option<String>,
    /// The default is 100, and the most 10,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct JobQuery {
    /// The most tasks to describe. The default is 1,000.
    pub tasks: Option<usize>,
    /// Describe only this task.
    pub task: Option<Name>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// The run to wait for. The default is the current one.
    pub run: Option<u32>,
    /// For a watch: send the events after this `seq`. The default is those of the run.
    pub after: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplicasQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    pub state: Option<TaskState>,
    /// The `next` of the page before.
    pub from: Option<String>,
    /// The default is 100, and the most 10,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AttemptsQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// The default is 100, and the most 10,000.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogsQuery {
    pub task: Option<Name>,
    pub index: Option<u32>,
    /// Only this attempt. The default is each replica's latest, and any that follow.
    pub attempt: Option<u32>,
    /// Every attempt.
    pub all: Option<bool>,
    /// Go on until the job, or the chosen task, has ended.
    pub follow: Option<bool>,
    /// The `next` of the last chunk received.
    pub from: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SubmitQuery {
    /// The caller is about to follow the jobs' logs with the header `ganger-attached`. Rather than
    /// drop output that it has not read, tasks wait for it, unless it stays away for 15 seconds.
    pub attached: Option<bool>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    pub job: Option<ganger_spec::JobRef>,
    /// Start after this `seq`. The default is all of one job's events, or the last 100 of all.
    pub after: Option<u64>,
    /// Go on: for one job until it has ended, otherwise without end.
    pub follow: Option<bool>,
}

impl ListQuery {
    /// Whether the job passes its filters.
    pub fn admits(&self, job: &crate::Job) -> bool {
        let has_label = |label: &String| match label.split_once('=') {
            Some((name, value)) => job.labels.get(name).is_some_and(|own| own == value),
            None => job.labels.contains_key(label),
        };
        let has_state = |states: &String| states.split(',').any(|it| it == crate::word(job.state));
        let mentions = |text: &String| {
            let (text, own) = (text.to_lowercase(), [job.name.as_str(), job.owner.as_str()]);
            let mut fields = own.into_iter().chain(job.labels.values().map(String::as_str));
            fields.any(|field| field.to_lowercase().contains(&text))
        };
        self.state.as_ref().is_none_or(has_state)
            && self.search.as_ref().is_none_or(mentions)
            && self.after.is_none_or(|after| after < job.id)
            && self.queue.as_ref().is_none_or(|queue| *queue == job.queue)
            && self.label.as_ref().is_none_or(has_label)
            // Instances come and go, and are listed only to those who ask for their service.
            && self.name.as_ref().map_or(job.kind != crate::Kind::Instance, |name| *name == job.name)
    }
}
