//! A job as it was submitted. The core carries it for engines and views, and does not interpret it.

use std::collections::BTreeMap;

use ganger_spec::{
    Bytes, Command, Concurrency, Env, JobSpec, Name, Role, Span, StartFolder, TaskIx, TaskSpec,
    Team, WrittenItems,
};
use serde::{Deserialize, Serialize};

use crate::{Date, Environment, Plan};

/// A valid job, with what was captured from its submitter.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub spec: JobSpec,
    /// The submitter's folder, an absolute path.
    pub folder: String,
    /// The submitter's environment; empty if capture is off. It appears in no reply.
    #[serde(default, skip_serializing_if = "Environment::is_shared")]
    pub captured: Environment,
    /// The program that runs its containers on this machine, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// Random bytes from which the job's keys are derived. They appear in no reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<[u8; 32]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<crate::Origin>,
    /// Where to reach the controller, for a job whose tasks call it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contact: Option<Contact>,
    /// The account to run as, on a shared server. Otherwise the tasks run as the server does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<RunAs>,
    /// The groups that that account was in, for the queues that allow only some.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// A snapshot in whose copy the tasks run, instead of in `folder`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<ganger_spec::SnapshotId>,
    /// The submitter's umask and limits. Without them, tasks get what a login of their account
    /// would.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<crate::ProcessSettings>,
    /// The task that will run `notify`, if the engine had to fit it to itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify_task: Option<Box<TaskSpec>>,
    /// `spec` is from a resize, and has replaced the one that was submitted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_resized: bool,
}

/// The account that a job's tasks run as.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunAs {
    pub uid: u32,
    /// The account's name, which must still go with the uid when a task starts.
    pub name: String,
    /// The account's own folder, for what the engine keeps for its tasks.
    pub folder: String,
}

/// Where tasks reach the controller.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    /// `unix:PATH`, or an HTTP or HTTPS URL.
    pub url: String,
    /// The authorities to trust, in PEM.
    pub authorities: Option<String>,
    /// The name in the certificate, if it is not the URL's host.
    pub name: Option<String>,
}

impl Submission {
    /// A submission with nothing captured.
    pub fn bare(spec: JobSpec) -> Self {
        Self {
            spec,
            folder: "/".into(),
            captured: Environment::default(),
            runtime: None,
            secret: None,
            origin: None,
            contact: None,
            run_as: None,
            groups: Vec::new(),
            snapshot: None,
            settings: None,
            notify_task: None,
            is_resized: false,
        }
    }

    /// A copy of the variables that were captured.
    pub fn captured_env(&self) -> Env {
        self.captured.to_env()
    }

    pub fn start_folder(&self, task: &TaskSpec) -> StartFolder {
        self.spec.start_folder(task, &self.folder, self.snapshot.is_some())
    }

    pub(super) fn first_start_folder(&self) -> StartFolder {
        let first = self.spec.tasks.values().find(|task| task.role() == Role::Main);
        first.map(|task| self.start_folder(task)).unwrap_or_default()
    }

    /// A map that has just been decoded has room for several more tasks, of a kilobyte each.
    pub(super) fn into_compact_box(mut self) -> Box<Self> {
        self.spec.tasks.shrink_to_fit();
        Box::new(self)
    }
}

/// The settings that a new job's record begins with. From then on the record has the say.
pub(crate) struct Header<'a> {
    pub name: &'a Name,
    pub labels: &'a BTreeMap<String, String>,
    pub queue: Name,
    pub priority: i32,
    pub ttl: Span,
    pub concurrency: Option<&'a Concurrency>,
    pub is_suspended: bool,
    pub starts_at: Option<Date>,
}

impl Plan {
    /// The job as it was submitted.
    pub fn spec(&self) -> &JobSpec {
        &self.submission.spec
    }

    /// The plan for a [resize](crate::Core::resize) to `spec`, which must be valid. It keeps what was
    /// captured from the submitter, the job's keys, and the terms on which its queue took it.
    pub fn resized(&self, mut spec: JobSpec) -> Self {
        spec.preemptible = self.spec().preemptible;
        spec.preempts = self.spec().preempts;
        Self::new(Submission { spec, is_resized: true, ..self.submission.clone() })
    }

    /// The plan in which tasks have the items of every source that is complete in `written`. Those
    /// are taken out of it.
    pub(crate) fn with_items(&self, written: &mut BTreeMap<TaskIx, WrittenItems>) -> Self {
        let mut submission = self.submission.clone();
        submission.spec.take_items(written);
        Self::new(submission)
    }

    /// A task as it was submitted.
    pub fn task(&self, task: TaskIx) -> &TaskSpec {
        &self.spec().tasks[task.at()]
    }

    /// What tells one replica of a sweep from the others. Only a sweep is unpacked for this.
    pub fn item_label(&self, task: TaskIx, index: u32) -> Option<String> {
        if self.lowered(task).is_swept { self.task(task).item_label(index) } else { None }
    }

    pub fn find_task(&self, name: &Name) -> Option<TaskIx> {
        self.spec().tasks.get_index_of(name).map(|position| TaskIx(position as u32))
    }

    pub(crate) fn header(&self) -> Header<'_> {
        let spec = self.spec();
        Header {
            name: &spec.name,
            labels: &spec.labels,
            queue: spec.queue(),
            priority: spec.priority.unwrap_or(0),
            ttl: spec.ttl(),
            concurrency: spec.concurrency.as_ref(),
            is_suspended: spec.suspended,
            starts_at: spec.at.map(Date::from),
        }
    }

    /// The team as it was submitted, for its members to be told of.
    pub(crate) fn submitted_team(&self) -> Option<(TaskIx, &Team)> {
        let task = self.team()?;
        Some((task, self.task(task).team.as_ref()?))
    }

    pub(crate) fn memory_limit(&self, task: TaskIx) -> Option<Bytes> {
        self.task(task).memory_limit()
    }

    /// Whether an engine has a snapshot to bring in for the task, or outputs to take out.
    pub(crate) fn has_files_to_move(&self, task: TaskIx) -> bool {
        self.submission.snapshot.is_some() || !self.task(task).outputs.is_empty()
    }

    /// Opaque words that are the same whenever a task runs the same thing.
    pub(crate) fn fingerprint(&self, task: TaskIx) -> impl Iterator<Item = &str> {
        let words = match &self.task(task).run {
            Command::Shell(line) => std::slice::from_ref(line),
            Command::Argv(words) => words,
        };
        words.iter().map(String::as_str)
    }

    /// Opaque words that tell one item of a sweep from the others. Other replicas have none.
    pub(crate) fn item_fingerprint(&self, task: TaskIx, index: u32) -> impl Iterator<Item = &str> {
        let parameters = if self.lowered(task).is_swept {
            self.task(task).parameters(index)
        } else {
            Vec::new()
        };
        parameters.into_iter().flat_map(<[_; 2]>::from)
    }
}
