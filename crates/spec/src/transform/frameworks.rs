//! `framework`: ranks and addresses for the usual trainers, spelt out in the job's plainer fields.

use super::python_hook;
use crate::{
    Command, Framework, Gang, JobSpec, MemoryLimit, Milli, Reference, Resources, Role, Shell,
    TaskSpec,
    derived::worlds::{World, rendezvous_port},
};

const MPI_LAUNCHERS: [&str; 3] = ["mpirun", "mpiexec", "horovodrun"];
/// The variables that tell a launcher how many ranks to start in one replica.
pub(super) const TORCHRUN_RANKS: &str = "PET_NPROC_PER_NODE";
const MPIRUN_RANKS: &str = "OMPI_MCA_orte_set_default_slots";

impl JobSpec {
    /// Replaces `framework` with the variables, ports and gangs that it stands for. Only the ranks
    /// of TensorFlow keep it, for [`crate::TensorFlowClusters`]. Variables that the job sets itself
    /// are kept. The job must be valid.
    pub fn expand_frameworks(&mut self) {
        for world in self.worlds() {
            world.expand(self);
        }
        self.framework = None;
    }
}

impl TaskSpec {
    /// How many ranks share one replica's resources, once its `framework` is expanded.
    pub fn ranks_per_replica(&self) -> u64 {
        let count = |name: &str| self.env.get(name)?.parse().ok();
        count(TORCHRUN_RANKS).or_else(|| count(MPIRUN_RANKS)).unwrap_or(1).max(1)
    }
}

impl World {
    /// Gives each task of the world its variables, its port and its gang.
    fn expand(&self, job: &mut JobSpec) {
        let named_gang = self.tasks.iter().find_map(|(name, _)| job.tasks[name].gang.clone()?.name);
        let gang = named_gang.unwrap_or_else(|| self.first_task().clone());
        let size = self.size();
        let mut first_rank = 0;
        for (position, (name, replicas)) in self.tasks.iter().enumerate() {
            let task = &mut job.tasks[name];
            let variables = self.variables(task, first_rank, size);
            first_rank += replicas;
            for (variable, value) in variables {
                if !job.env.contains_key(variable) {
                    task.env.entry(variable.into()).or_insert(value);
                }
            }
            task.framework = (self.framework == Framework::TensorFlow).then_some(self.framework);
            if self.framework == Framework::Mpi {
                launch_with_mpi(task, size, job.shell.as_deref());
                continue;
            }
            if position == 0 || self.framework == Framework::TensorFlow {
                task.ports.entry(rendezvous_port()).or_default();
            }
            // A parameter server never ends by itself.
            let is_parameter_server =
                self.framework == Framework::TensorFlow && name.as_str() == "ps";
            if is_parameter_server && self.tasks.len() > 1 {
                task.sidecar = true;
                task.gang = None;
            } else if task.role() == Role::Main {
                task.gang.get_or_insert_with(Gang::default).name = Some(gang.clone());
            }
            if matches!(self.framework, Framework::Jax | Framework::XgBoost) && size > 1 {
                python_hook::add(job, name);
            }
        }
    }

    /// The variables that the framework reads in one task, all but `TF_CONFIG`.
    fn variables(
        &self,
        task: &TaskSpec,
        first_rank: u32,
        size: u32,
    ) -> Vec<(&'static str, String)> {
        let host = Reference::host(self.first_task(), 0).to_string();
        let port = Reference::port(self.first_task(), 0, &rendezvous_port()).to_string();
        let rank = Reference::Index { plus: first_rank }.to_string();
        let size = size.to_string();
        let gpus = (task.resources.gpu.unwrap_or_default().0 / Milli::ONE.0).max(1).to_string();
        let address = format!("{host}:{port}");
        let groups: &[(&[&'static str], &str)] = match self.framework {
            Framework::PyTorch => &[
                (&["MASTER_ADDR", "PET_MASTER_ADDR"], &host),
                (&["MASTER_PORT", "PET_MASTER_PORT"], &port),
                (&["RANK", "PET_NODE_RANK"], &rank),
                (&["WORLD_SIZE", "PET_NNODES"], &size),
                (&[TORCHRUN_RANKS], &gpus),
                (&["LOCAL_RANK"], "0"),
                (&["LOCAL_WORLD_SIZE"], "1"),
            ],
            Framework::TensorFlow => &[],
            Framework::Jax => &[
                (&["JAX_COORDINATOR_ADDRESS"], &address),
                (&["COORDINATOR_ADDRESS"], &host),
                (&["COORDINATOR_PORT"], &port),
                (&["JAX_NUM_PROCESSES", "NUM_PROCESSES"], &size),
                (&["JAX_PROCESS_ID", "PROCESS_ID"], &rank),
            ],
            Framework::XgBoost => &[
                (&["MASTER_ADDR", "DMLC_TRACKER_URI"], &host),
                (&["MASTER_PORT", "DMLC_TRACKER_PORT"], &port),
                (&["RANK", "DMLC_TASK_ID"], &rank),
                (&["WORLD_SIZE", "DMLC_NUM_WORKER"], &size),
            ],
            Framework::Mpi => &[
                (&["WORLD_SIZE", MPIRUN_RANKS], &size),
                (&["PRTE_MCA_prte_set_default_slots", "MPIEXEC_UNIVERSE_SIZE"], &size),
                // Ganger hands out no particular cores, so two jobs would bind to the same ones.
                (&["OMPI_MCA_hwloc_base_binding_policy"], "none"),
                (&["PRTE_MCA_hwloc_default_binding_policy"], "none"),
            ],
        };
        let mut variables = Vec::new();
        for (names, value) in groups {
            variables.extend(names.iter().map(|name| (*name, value.to_string())));
        }
        // Open MPI refuses to run as root, which is whom most images run as.
        if self.framework == Framework::Mpi && task.has_image() {
            variables.push(("OMPI_ALLOW_RUN_AS_ROOT", "1".into()));
            variables.push(("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1".into()));
        }
        variables
    }
}

/// MPI starts its own ranks, so they are one attempt with the resources of all.
fn launch_with_mpi(task: &mut TaskSpec, ranks: u32, job_shell: Option<&str>) {
    task.resources.cpu.get_or_insert(Milli::ONE);
    let each = std::mem::take(&mut task.resources);
    task.resources = Resources::default().plus(&each, ranks.into());
    if let Some(MemoryLimit(Some(limit))) = &mut task.memory_limit {
        limit.0 = limit.0.saturating_mul(ranks.into());
    }
    task.replicas = None;
    task.parallelism = None;
    task.gang = None;
    let launches = |word: &String| MPI_LAUNCHERS.iter().any(|launcher| word.contains(launcher));
    if task.run.is_empty() || task.run.words().iter().any(launches) {
        return;
    }
    let mut words: Vec<_> = ["mpirun", "-n", &ranks.to_string()].map(String::from).into();
    match &task.run {
        Command::Argv(own) => words.extend_from_slice(own),
        Command::Shell(text) => {
            let script = Shell::from(task.shell.as_deref().or(job_shell)).words(text);
            words.extend(script.iter().map(|word| Command::escape(word)));
        }
    }
    task.run = Command::Argv(words);
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::JobSpec;

    #[test]
    fn mpi_starts_a_shell_whose_words_are_quoted() {
        let task =
            json!({"run": "x", "replicas": 2, "framework": "mpi", "shell": "'/my tools/sh' -l"});
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {"t": task}})).unwrap();
        job.expand_frameworks();
        assert_eq!(
            job.tasks[0].run.words(),
            ["mpirun", "-n", "2", "/my tools/sh", "-l", "-c", "x"]
        );
    }
}
