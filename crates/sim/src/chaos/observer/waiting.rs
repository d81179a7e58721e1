//! Once the faults are over and nothing moves, a job that is not final needs a true reason.

use ganger_api::Job;
use ganger_core::NodeInfo;
use ganger_spec::{Action, Condition, JobSpec, Name, TaskSpec};

use super::{
    Check, Observer,
    policies::may_do,
    require,
    starts::{is_selected, is_tainted_for, used_outside},
};
use crate::engine::{Engine, real_cpu};

impl Observer {
    /// Checks a job that was refused because it could never start.
    pub fn check_unfit(spec: &JobSpec, engine: &Engine) -> Check {
        for node in engine.nodes.values() {
            require!(node.info.shared.is_none(), "a cluster refused a job for its size");
            require!(
                node.cut_off_since.is_some() || !fits_whole(spec, &node.info),
                "a job was refused that fits {}",
                node.info.name
            );
        }
        Ok(())
    }

    pub fn check_waiting(&self, job: &Job, engine: &Engine) -> Check {
        let known = &self.jobs[&job.id];
        let nodes = engine.nodes.values().filter(|node| node.cut_off_since.is_none());
        let nodes: Vec<_> = nodes.map(|node| &node.info).collect();
        let is_stuck = |life: &super::Life| life.is_alive() && life.excuse.is_some();
        let room_is_withheld =
            self.lives.values().any(is_stuck) || nodes.iter().any(|node| used_outside(node) > 0);
        let is_true = match job.why.reason.as_deref() {
            Some("suspended") => {
                known.suspend_was_sent
                    || known.spec.suspended
                    || may_do(&known.spec, Action::SuspendJob)
            }
            Some("no_replicas") => known.spec.tasks.values().all(|task| task.replica_count() == 0),
            Some("dependency") => {
                known.spec.after.keys().filter_map(|other| other.id()).any(|other| {
                    self.jobs[&other].seen.as_ref().is_some_and(|other| !other.state.is_final())
                })
            }
            Some("unschedulable" | "no_node") => {
                let ceiling = self
                    .lineage(&job.queue)
                    .flat_map(|queue| [queue.ceiling.cpu, queue.ceiling_per_user.cpu])
                    .flatten()
                    .min();
                let bounded = |node: &NodeInfo| NodeInfo {
                    cpu: node.cpu.min(ceiling.unwrap_or(node.cpu)),
                    ..node.clone()
                };
                let spec = self.at_its_largest(Some(job.id), &known.spec);
                !nodes.iter().any(|node| fits_whole(&spec, &bounded(node)))
            }
            // With no reason it is running, and only a sidecar can still be.
            Some("resources" | "queue_ceiling" | "user_ceiling") | None => room_is_withheld,
            _ => false,
        };
        let id = job.id;
        let why = job.why.message.as_deref().unwrap_or("it is running");
        require!(is_true, "job {id} will never end, and its reason is not true: {why}");
        Ok(())
    }
}

/// Whether the node has room for all of the job's helpers and gangs together with any one other
/// replica. A fraction of a GPU is counted as a whole one, so that `true` is certain.
fn fits_whole(job: &JobSpec, node: &NodeInfo) -> bool {
    let is_helper = |name: &Name, task: &TaskSpec| {
        let mut conditions = job.tasks.values().flat_map(|other| [&other.after, &other.after_any]);
        task.sidecar
            || conditions.any(|after| {
                after.get(name).is_some_and(|condition| *condition <= Condition::Ready)
            })
    };
    let need = |amount: &dyn Fn(&TaskSpec) -> Option<u64>| {
        let mut together = 0;
        let mut largest = 0;
        for (name, task) in &job.tasks {
            let each = amount(task).unwrap_or(0);
            if is_helper(name, task) || task.gang.is_some() {
                together += each * task.replica_count();
            } else {
                largest = largest.max(each);
            }
        }
        together + largest
    };
    let mut named = job.tasks.values().flat_map(|task| task.resources.named.keys());
    job.tasks.values().all(|task| {
        is_selected(node, task)
            && !is_tainted_for(node, task)
            && (!task.placement.one_per_node || task.replica_count() == 1)
    }) && need(&|task| real_cpu(job, task)) <= node.cpu.0
        && need(&|task| Some(task.resources.memory?.0)) <= node.memory.0
        && need(&|task| Some(task.resources.gpu?.0.div_ceil(1000))) <= node.gpus.len() as u64
        && named.all(|name| {
            need(&|task| Some(task.resources.named.get(name)?.0))
                <= node.named.get(name).map_or(0, |amount| amount.0)
        })
}
