//! The variables of a step's tasks.

use std::ops::Range;

use ganger_spec::Env;

use crate::{
    allocation::{Allocation, Grant, Place, add_links, is_about_resources},
    job::variables::{self, LINKS, Variables, repeated},
    options::{GpuBinding, Request},
    values::hosts,
};

/// One task of a step.
pub struct Rank<'a> {
    /// Its number within the step.
    pub global: u32,
    /// The numbers of all the tasks on its node.
    pub on_node: Range<u32>,
    /// Its node's position among the step's.
    pub node: u32,
    pub place: &'a Place,
}

impl Grant {
    pub fn tasks(&self) -> u32 {
        self.places.iter().map(|place| place.tasks).sum()
    }

    /// The step's tasks in order, which fill one node after another.
    pub fn ranks(&self) -> Vec<Rank<'_>> {
        let mut ranks = Vec::new();
        for (node, place) in (0..).zip(&self.places) {
            let first = ranks.len() as u32;
            let on_node = first..first + place.tasks;
            ranks.extend(on_node.clone().map(|global| Rank {
                global,
                on_node: on_node.clone(),
                node,
                place,
            }));
        }
        ranks
    }
}

/// The variables that all of a step's tasks have.
pub fn of_step(request: &Request, job: &Allocation, grant: &Grant) -> Env {
    let Request { shape, export, .. } = request;
    let mut env = variables::of_this_process();
    env.retain(|name, _| export.passes(name) || is_about_resources(name));
    env.extend(export.values.clone());
    if let (None, Some(links)) = (env.get("PATH"), env.get(LINKS).cloned()) {
        add_links(&mut env, links.as_ref());
    }
    // Each task is told of its own GPUs, if it has any.
    env.remove("SLURM_GPUS_ON_NODE");
    env.remove("SLURM_STEP_GPUS");

    let (tasks, nodes) = (grant.tasks(), grant.places.len());
    let tasks_per_node = repeated(grant.places.iter().map(|place| place.tasks));
    env.put("STEP_ID", grant.step);
    env.put("STEPID", grant.step);
    env.put("STEP_NODELIST", hosts::list(grant.places.iter().map(|place| place.node)));
    env.put("STEP_NUM_NODES", nodes);
    env.put("STEP_NUM_TASKS", tasks);
    env.put("STEP_TASKS_PER_NODE", &tasks_per_node);
    env.put("LAUNCH_NODE_IPADDR", "127.0.0.1");
    env.put("JOB_NAME", request.name.as_ref().unwrap_or(&job.name));
    env.put_some("CPUS_PER_TASK", shape.cpus_per_task);
    if !request.step.preserves_env {
        env.put("NTASKS", tasks);
        env.put("NPROCS", tasks);
        env.put("NNODES", nodes);
        env.put("TASKS_PER_NODE", tasks_per_node);
        env.put_some("NTASKS_PER_NODE", shape.tasks_per_node);
    }

    // A job that was shrunk has fewer CPUs than its steps believe.
    let real_cpus = env.get("GANGER_CPUS").and_then(|cpus| cpus.parse().ok()).unwrap_or(1);
    let cpus: u32 = grant.places.iter().map(|place| place.cpus).sum();
    let threads = shape.cpus_per_task.unwrap_or(cpus / tasks).min(real_cpus / tasks);
    ganger_task_env::set_default_threads(&mut env, threads.max(1).into());
    env
}

/// The variables that one task has besides.
pub fn of_task(request: &Request, job: &Allocation, rank: &Rank) -> Env {
    let Rank { global, on_node, node, place } = rank;
    let local = global - on_node.start;
    let mut env = Env::from([("SLURMD_NODENAME".into(), hosts::of_node(place.node))]);
    env.put("PROCID", global);
    env.put("LOCALID", local);
    env.put("NODEID", node);
    env.put("GTIDS", Vec::from_iter(on_node.clone().map(|task| task.to_string())).join(","));
    env.put("CPUS_ON_NODE", place.cpus);
    if !job.gpus.is_empty() {
        let own = job.devices(place.node, &bound_gpus(request, &place.gpus, local)).join(",");
        if !own.is_empty() {
            env.put("GPUS_ON_NODE", job.devices(place.node, &place.gpus).len());
            env.put("STEP_GPUS", &own);
        }
        env.insert("CUDA_VISIBLE_DEVICES".into(), own);
    }
    env
}

/// Those of the step's GPUs on a node that the task with this number there sees.
fn bound_gpus(request: &Request, gpus: &[u32], local: u32) -> Vec<u32> {
    let shape = &request.shape;
    let binding = (request.gpu_binding)
        .or(shape.gpus_per_task.map(GpuBinding::GpusPerTask))
        .or(shape.tasks_per_gpu.map(GpuBinding::TasksPerGpu));
    let (first, count) = match binding {
        None | Some(GpuBinding::All) => return gpus.into(),
        Some(GpuBinding::GpusPerTask(each)) => (local as usize * each as usize, each as usize),
        Some(GpuBinding::TasksPerGpu(each)) => ((local / each) as usize, 1),
    };
    gpus.iter()
        .cycle()
        .skip(first % gpus.len().max(1))
        .take(count.min(gpus.len()))
        .copied()
        .collect()
}
