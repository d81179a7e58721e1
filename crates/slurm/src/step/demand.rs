//! What a step asks of its job, by its options and those that it inherits.

use std::env;

use crate::{
    allocation::{Allocation, Demand},
    error::{Error, Result, verdict},
    job::{Layout, Share},
    options::Request,
    values::hosts,
};

pub fn demand(request: &Request, program: &str, job: &Allocation) -> Result<Demand> {
    let Request { shape, step, .. } = request;
    let nodes = eligible_nodes(request, job)?;
    let count = match shape.nodes {
        None if shape.required_hosts.is_empty()
            && (shape.tasks.is_none() || shape.tasks_per_node.is_none()) =>
        {
            (nodes.len() as u32).min(shape.tasks.unwrap_or(u32::MAX))
        }
        _ => shape.least_nodes(),
    };
    if count > job.layout.nodes() {
        let had = job.layout.nodes();
        return Err(Error::failed(format!("Only allocated {had} nodes asked for {count}")));
    }
    if count == 0 || count as usize > nodes.len() {
        return Err(Error::refused(verdict::NO_SUCH_NODE, "too few of the job's nodes are left"));
    }

    let mut shares = Vec::new();
    let mut takes_all_gpus = true;
    for tasks in Layout::spread(shape.stated_tasks(count).unwrap_or(count), count) {
        let gpus = shape.gpus_on_node(count, tasks);
        takes_all_gpus &= gpus.is_none();
        let gpus = gpus.unwrap_or(0);
        shares.push(Share { tasks, gpus, cpus: shape.cpus_on_node(tasks, gpus) });
    }
    let most = job.layout.0.iter().map(|share| share.gpus).max().unwrap_or(0);
    if shares[0].gpus > most {
        let cause =
            format!("the step needs {} GPUs on a node, and its job has {most}", shares[0].gpus);
        return Err(Error::refused(verdict::GRES, cause));
    }
    let is_exact = step.is_exact || shape.is_exclusive || shape.cpus_per_task.is_some();
    let program = program.rsplit('/').next().unwrap_or(program);
    Ok(Demand {
        name: request.name.clone().unwrap_or_else(|| program.into()),
        shares,
        nodes,
        takes_all_cpus: step.is_whole || !is_exact,
        takes_all_gpus,
        overlaps: step.overlaps,
        parent: env::var("SLURM_STEP_ID").ok().and_then(|step| step.parse().ok()),
    })
}

/// The job's nodes that the step may use: those that it names, or else any.
fn eligible_nodes(request: &Request, job: &Allocation) -> Result<Vec<u32>> {
    let Request { shape, step, .. } = request;
    let names: Vec<_> = (0..job.layout.nodes()).map(hosts::of_node).collect();
    let mut nodes = Vec::new();
    for host in &shape.required_hosts {
        let node = names.iter().position(|name| name == host).ok_or_else(|| {
            Error::refused(verdict::NO_SUCH_NODE, format!("{host} is none of the job's nodes"))
        })?;
        nodes.push(node as u32);
    }
    nodes.dedup();
    if nodes.len() < shape.nodes.unwrap_or(1) as usize {
        let others = step.first_node.unwrap_or(0)..job.layout.nodes();
        let others: Vec<_> = others.filter(|node| !nodes.contains(node)).collect();
        nodes.extend(others);
    }
    nodes.retain(|node| !shape.excluded_hosts.contains(&names[*node as usize]));
    Ok(nodes)
}
