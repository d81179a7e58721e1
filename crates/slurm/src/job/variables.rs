//! The `SLURM_*` variables that describe a job.

use std::fmt::Display;

use ganger_spec::{Env, JobId};

use super::{CLUSTER, Layout, Settings};
use crate::{
    options::{Memory, Request},
    values::{ArraySpec, hosts},
};

/// The folder of the links to Slurm's commands that a job has first on its `PATH`.
pub const LINKS: &str = "GANGER_SLURM_LINKS";

/// The beginnings of the names that describe one job or step. Others are a user's or a site's.
const OF_ALLOCATION: &str = "ARRAY_ CLUSTER_NAME CPU DISTRIBUTION EXPORT_ENV GPU GTIDS JOB LAUNCH_ \
    LOCALID MEM_ NNODES NODE NPROCS NTASKS OPEN_MODE OVERCOMMIT PRIO_ PROCID PTY_ RESTART_ SCRIPT_ \
    SRUN_ STEP SUBMIT_ TASK THREADS_ TOPOLOGY_ TRES_ UMASK WORKING_";

/// Setting variables by their names less `SLURM_`.
pub trait Variables {
    fn put(&mut self, name: &str, value: impl Display);

    fn put_some(&mut self, name: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.put(name, value);
        }
    }
}

impl Variables for Env {
    fn put(&mut self, name: &str, value: impl Display) {
        self.insert(format!("SLURM_{name}"), value.to_string());
    }
}

/// This process's variables, less any that are no text.
pub fn of_this_process() -> Env {
    let texts = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    texts.collect()
}

pub fn describes_allocation(name: &str) -> bool {
    let is_known = |rest: &str| OF_ALLOCATION.split(' ').any(|start| rest.starts_with(start));
    name.starts_with("SLURMD_") || name.strip_prefix("SLURM_").is_some_and(is_known)
}

/// If `env` was captured in an allocation, be it ours or a real one, removes what describes that.
/// A program in a new job would otherwise take itself for a rank of the old one.
pub fn forget_allocation(env: &mut Env) {
    if let Some(links) = env.remove(LINKS)
        && let Some(path) = env.get_mut("PATH")
    {
        *path = path.split(':').filter(|folder| *folder != links).collect::<Vec<_>>().join(":");
    }
    if env.contains_key("SLURM_JOB_ID") {
        env.retain(|name, _| !describes_allocation(name) && !Settings::is_own_variable(name));
    }
}

/// The variables that are known when a job is submitted.
pub fn of_request(request: &Request, name: &str, partition: &str, layout: &Layout) -> Env {
    let Request { shape, dependencies, .. } = request;
    let mut env = Env::new();
    env.put("CLUSTER_NAME", CLUSTER);
    env.put("JOB_NAME", name);
    env.put("JOB_PARTITION", partition);
    env.put("JOB_QOS", "normal");
    env.put_some("JOB_ACCOUNT", request.account.as_ref());
    env.put_some("JOB_DEPENDENCY", Some(dependencies).filter(|all| !all.is_empty()));
    env.put("JOB_CPUS_PER_NODE", repeated(layout.0.iter().map(|share| share.cpus)));
    let stated_tasks = shape.stated_tasks(layout.nodes());
    // Unless the tasks are stated, MPI is told of as many as there is room for.
    let tasks = layout.0.iter().map(|share| match stated_tasks {
        Some(_) => share.tasks,
        None => (share.cpus / shape.cpus_per_task.unwrap_or(1)).max(1),
    });
    env.put("TASKS_PER_NODE", repeated(tasks));
    env.put_some("NTASKS", stated_tasks);
    env.put_some("NPROCS", stated_tasks);
    env.put_some("NTASKS_PER_NODE", shape.tasks_per_node);
    env.put_some("NTASKS_PER_GPU", shape.tasks_per_gpu);
    env.put_some("CPUS_PER_TASK", shape.cpus_per_task);
    env.put_some("CPUS_PER_GPU", shape.cpus_per_gpu);
    env.put_some("GPUS", shape.gpus);
    env.put_some("GPUS_PER_NODE", shape.gpus_per_node);
    env.put_some("GPUS_PER_TASK", shape.gpus_per_task);
    env.put_some("GPU_BIND", request.gpu_binding.map(|binding| binding.text()));
    env.put_some("OVERCOMMIT", shape.overcommits.then_some(1));
    env.put_some("OPEN_MODE", request.files.appends.then_some('a'));
    match shape.memory {
        Some(Memory::PerNode(size)) => env.put("MEM_PER_NODE", size.0),
        Some(Memory::PerCpu(size)) => env.put("MEM_PER_CPU", size.0),
        Some(Memory::PerGpu(size)) => env.put("MEM_PER_GPU", size.0),
        None => {}
    }
    env.put("SUBMIT_HOST", hosts::this_host());
    env.put_some("SUBMIT_DIR", std::env::current_dir().ok().as_deref().map(|path| path.display()));
    env
}

/// The variables that all elements of an array share.
pub fn of_array(array: &ArraySpec) -> Env {
    let mut env = Env::new();
    env.put("ARRAY_TASK_COUNT", array.indexes.len());
    env.put_some("ARRAY_TASK_MIN", array.indexes.first());
    env.put_some("ARRAY_TASK_MAX", array.indexes.last());
    env.put("ARRAY_TASK_STEP", array.step());
    env
}

/// The variables that are known only once the job runs.
pub fn of_running_job(id: JobId, settings: &Settings) -> Env {
    let nodes = settings.layout.nodes();
    let mut env = Env::new();
    for name in ["JOB_ID", "JOBID"] {
        env.put(name, id);
    }
    for name in ["JOB_NUM_NODES", "NNODES"] {
        env.put(name, nodes);
    }
    for name in ["JOB_NODELIST", "NODELIST"] {
        env.put(name, hosts::list(0..nodes));
    }
    if let Some(element) = settings.element {
        env.put("ARRAY_JOB_ID", element.array(id));
        env.put("ARRAY_TASK_ID", element.index);
    }
    env
}

/// A number for each node, as in `2(x3),1`.
pub fn repeated(counts: impl Iterator<Item = u32>) -> String {
    let counts: Vec<_> = counts.collect();
    let runs = counts.chunk_by(|a, b| a == b).map(|run| match run {
        [count] => count.to_string(),
        _ => format!("{}(x{})", run[0], run.len()),
    });
    runs.collect::<Vec<_>>().join(",")
}
