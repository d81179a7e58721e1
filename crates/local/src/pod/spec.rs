//! What a runner needs to know of its task and job.

use std::{collections::BTreeMap, sync::Arc};

use ganger_engine::{Start, Stop, Submission};
use ganger_spec::{
    Bytes, Env, FileSet, JobId, Liveness, Name, Port, Probe, Process, Reference, Shell, Span,
    TaskIx, TaskSpec,
};
use serde::{Deserialize, Serialize};

use super::{
    peer_table::{PeerTable, TaskEntry},
    transfers::Transfers,
};
use crate::{
    child::StopRule,
    container::Runtime,
    state::{StateDirs, job_path, path_text, within},
    variables::inherited,
};

/// Whether the task needs more than a keeper does for it.
pub fn needs_runner(task: &TaskSpec, peers: &PeerTable) -> bool {
    let probe = match &task.ready {
        Some(Probe::Tcp(Port::Named(_))) => return true,
        Some(Probe::Tcp(Port::Number(_))) | None => &[],
        Some(Probe::Http(url)) => std::slice::from_ref(url),
        Some(Probe::Run(command)) => command.words(),
    };
    let mut texts = task.env.values().chain(task.run.words()).chain(probe);
    task.is_pod()
        || task.live.is_some()
        || peers.ports > 0
        || texts.any(|text| text.contains(Reference::OPENING))
}

/// All that a runner needs to know of its task and its job. One spec serves many of the task's
/// attempts, so references to replicas, ports and hosts are not yet replaced.
#[derive(Debug, Serialize, Deserialize)]
pub struct PodSpec {
    pub task: TaskIx,
    pub init: Vec<Process>,
    pub mains: Vec<Process>,
    /// The liveness probe of the first main process.
    pub live: Option<Liveness>,
    /// The sets of files that the processes mount.
    pub files: BTreeMap<Name, FileSet>,
    pub shell: Option<String>,
    /// Ganger's defaults, and on the host the submitter's variables.
    pub inherited: Env,
    pub job_env: Env,
    /// The submitter's folder.
    pub folder: String,
    /// The submitter's folder, joined with the job's `workdir`.
    pub job_folder: String,
    pub memory: Option<Bytes>,
    pub stop: Stop,

    /// The first pause before a sidecar init step runs again.
    pub backoff: Span,
    pub is_from_manifest: bool,
    /// Set for an instance of a service.
    pub service_port: Option<Name>,
    /// The task's own entry, which `peers` may lack.
    pub own: TaskEntry,
    pub peers: Arc<PeerTable>,
    /// The job's container runtime. A task on the host has it too, since it may be the last to
    /// leave the job's network.
    pub runtime: Option<Runtime>,
    pub transfers: Option<Transfers>,
    pub writes_items: bool,
}

impl PodSpec {
    pub fn of(start: &Start, peers: &Arc<PeerTable>, stop: Stop) -> Self {
        let submission = &start.plan.submission;
        let task = start.plan.task(start.task);
        let job = &submission.spec;
        let mut init = task.init_steps();
        let mut mains = task.main_processes();
        let name = start.plan.task_name(start.task);
        peers.tensorflow.configure(name, init.iter_mut().chain(&mut mains));
        let mounts = init.iter().chain(&mains).flat_map(|process| &process.mounts);
        let sets = mounts.filter_map(|mount| job.files.get_key_value(mount.files.as_ref()?));
        let files = sets.map(|(name, set)| (name.clone(), set.clone())).collect();
        let listed = peers.tasks.get(name);
        let own = listed.cloned().unwrap_or_else(|| TaskEntry::of(task, job));
        let runtime = submission.runtime.as_ref();
        let mut inherited = if own.contained { Env::new() } else { inherited(submission) };
        inherited.extend(ganger_task_env::defaults(start, &inherited));
        Self {
            task: start.task,
            init,
            mains,
            live: task.live.clone(),
            files,
            shell: Shell::of(task, job).name().map(String::from),
            inherited,
            job_env: job.env.clone(),
            folder: submission.folder.clone(),
            job_folder: job_folder(submission),
            memory: start.memory_limit(),
            stop,

            backoff: task.delay_after(1),
            is_from_manifest: task.is_from_manifest(),
            service_port: ganger_task_env::service_port(start).cloned(),
            own,
            peers: Arc::clone(peers),
            runtime: runtime.map(|path| Runtime::new(path.clone(), &submission.captured_env())),
            transfers: Transfers::of(start),
            writes_items: start.writes_items(),
        }
    }

    /// Lets the copy of the snapshot stand for the submitter's folder.
    pub fn move_to_snapshot(&mut self, dirs: &StateDirs, job: JobId) {
        if let Some(transfers) = &self.transfers
            && transfers.snapshot.is_some()
        {
            self.folder = path_text(&job_path(dirs, job, "work"));
            self.job_folder = within(&self.folder, transfers.job_workdir.as_deref());
        }
    }

    pub fn stop_rule(&self) -> StopRule {
        StopRule::new(self.is_from_manifest)
    }

    pub fn has_outputs(&self) -> bool {
        self.transfers.as_ref().is_some_and(|transfers| !transfers.outputs.is_empty())
    }

    /// The init steps and then the main processes, in the order in which they start.
    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.init.iter().chain(&self.mains)
    }

    /// What to call the process at `position` in the log. `None` if it is the only one.
    pub fn title(&self, position: usize) -> Option<String> {
        let (what, number) = match position.checked_sub(self.init.len()) {
            None if self.init[position].sidecar => ("sidecar", position + 1),
            None => ("init step", position + 1),
            Some(_) if self.processes().count() == 1 => return None,
            Some(among_mains) => ("process", among_mains + 1),
        };
        Some(match &self.processes().nth(position)?.name {
            Some(name) => format!("{what} `{name}`"),
            None => format!("{what} {number}"),
        })
    }

    /// Whether two of its processes ever run at once.
    pub fn runs_several_at_once(&self) -> bool {
        self.mains.len() > 1 || self.init.iter().any(|step| step.sidecar)
    }
}

/// The submitter's folder, joined with the job's `workdir`.
pub fn job_folder(submission: &Submission) -> String {
    within(&submission.folder, submission.spec.workdir.as_deref())
}
