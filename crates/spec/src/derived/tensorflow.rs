//! `TF_CONFIG`, by which TensorFlow's ranks find each other.

use std::collections::BTreeMap;

use super::worlds::{TENSORFLOW_ROLES, World, rendezvous_port};
use crate::{Framework, JobSpec, Name, Process, Reference};

pub(crate) const TF_CONFIG: &str = "TF_CONFIG";

/// What a job's TensorFlow tasks are told in `TF_CONFIG`.
///
/// That variable lists every rank, so a copy in each task would grow with the square of the job,
/// and it is not stored. An engine makes one of these for a job, and adds the variable to the
/// processes of each attempt that it starts.
#[derive(Debug, Default)]
pub struct TensorFlowClusters {
    /// The addresses of each world's ranks by role, as JSON with references in it.
    clusters: Vec<String>,
    members: BTreeMap<Name, ClusterMember>,
}

#[derive(Debug)]
struct ClusterMember {
    /// A position in `clusters`.
    cluster: usize,
    /// Where the task's replicas begin among those of its role.
    first_index: u32,
}

impl TensorFlowClusters {
    pub fn of(job: &JobSpec) -> Self {
        let mut all = Self::default();
        if job.uses_frameworks() && !job.env.contains_key(TF_CONFIG) {
            for world in job.worlds() {
                if world.framework == Framework::TensorFlow {
                    all.add(&world);
                }
            }
        }
        all
    }

    fn add(&mut self, world: &World) {
        let mut by_role = BTreeMap::<_, Vec<_>>::new();
        for (name, replicas) in &world.tasks {
            let addresses = by_role.entry(tensorflow_role(name)).or_default();
            let member =
                ClusterMember { cluster: self.clusters.len(), first_index: addresses.len() as u32 };
            self.members.insert(name.clone(), member);
            for index in 0..*replicas {
                let port = Reference::port(name, index, &rendezvous_port());
                addresses.push(format!("{}:{port}", Reference::host(name, index)));
            }
        }
        self.clusters.push(serde_json::json!(by_role).to_string());
    }

    /// Gives `TF_CONFIG` to those of a task's processes that do not set it, if the task is a rank.
    pub fn configure<'a>(&self, task: &Name, processes: impl Iterator<Item = &'a mut Process>) {
        let Some(member) = self.members.get(task) else { return };
        let cluster = &self.clusters[member.cluster];
        let role = tensorflow_role(task);
        let index = Reference::Index { plus: member.first_index };
        for process in processes {
            process.env.entry(TF_CONFIG.into()).or_insert_with(|| {
                format!(r#"{{"cluster":{cluster},"task":{{"type":"{role}","index":{index}}}}}"#)
            });
        }
    }
}

fn tensorflow_role(task: &Name) -> &str {
    if TENSORFLOW_ROLES.contains(&task.as_str()) { task.as_str() } else { "worker" }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn tf_config(job: &JobSpec, task: &str) -> Option<String> {
        let mut processes = job.tasks[task].main_processes();
        TensorFlowClusters::of(job).configure(&task.parse().unwrap(), processes.iter_mut());
        processes[0].env.remove("TF_CONFIG")
    }

    #[test]
    fn tf_config_is_made_for_each_world_and_yields_to_one_that_the_job_has() {
        let mut job: JobSpec =
            from_value(json!({"name": "j", "framework": "tensorflow", "tasks": {
                "a": {"run": "x", "replicas": 1, "env": {"TF_CONFIG": "own"}},
                "b": {"run": "x", "replicas": 1},
                "chief": {"run": "x", "after": {"b": "succeeded"}},
                "other": {"run": "x"},
            }}))
            .unwrap();
        job.expand_frameworks();
        let address = |task| format!("$(@host {task}/0):$(@port {task}/0/rendezvous)");
        let cluster = json!({"worker": [address("a"), address("b")]});
        let task = r#"{"type":"worker","index":$(@index+1)}"#;
        assert_eq!(
            tf_config(&job, "b").unwrap(),
            format!(r#"{{"cluster":{cluster},"task":{task}}}"#)
        );
        assert!(!tf_config(&job, "chief").unwrap().contains("worker"));
        assert_eq!(tf_config(&job, "a").unwrap(), "own");
        assert_eq!(tf_config(&job, "other"), None);

        job.env.insert("TF_CONFIG".into(), "the job's".into());
        assert_eq!(tf_config(&job, "b"), None);
    }
}
