//! `framework`: ranks and addresses for the usual trainers, spelt out in the job's plainer fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Command, Gang, JobSpec, Milli, Name, Reference, Resources, Role, TaskSpec, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    PyTorch,
    TensorFlow,
    Jax,
    Mpi,
    XgBoost,
}

/// Tasks with these names come first among the ranks.
const LEADERS: [&str; 2] = ["master", "chief"];
const TENSORFLOW_ROLES: [&str; 5] = ["chief", "master", "worker", "ps", "evaluator"];
const MPI_LAUNCHERS: [&str; 3] = ["mpirun", "mpiexec", "horovodrun"];

/// Tasks that train together, each with its number of replicas, in the order of their ranks.
struct World {
    framework: Framework,
    tasks: Vec<(Name, u32)>,
}

impl JobSpec {
    /// Replaces `framework` with the variables, ports and gangs that it stands for. Variables
    /// that the job sets itself are kept. The job must be valid.
    pub fn wire_frameworks(&mut self) {
        for world in self.worlds() {
            world.wire(self);
        }
        self.framework = None;
    }

    pub(crate) fn framework_fault(&self) -> Option<String> {
        let worlds = self.worlds();
        if self.framework.is_some() && worlds.is_empty() {
            return Some("it is not clear which tasks are ranks: move it into them".into());
        }
        // Each TensorFlow rank takes one of the job's ports, whichever world it is in.
        let listening = worlds.iter().filter(|it| it.framework == Framework::TensorFlow);
        let listening = listening.map(World::size).fold(0, u32::saturating_add);
        let (largest, most) = (worlds.iter().map(World::size).max()?.max(listening), limits::PORTS);
        (u64::from(largest) > most).then(|| format!("{largest} ranks are over the limit of {most}"))
    }

    /// `is_alone` says that the job has only one main task.
    fn framework_of(&self, name: &Name, task: &TaskSpec, is_alone: bool) -> Option<Framework> {
        task.framework.or_else(|| {
            let framework = self.framework.filter(|_| task.role() == Role::Main)?;
            let has_role = TENSORFLOW_ROLES.contains(&name.as_str());
            let is_rank = is_alone || has_role || task.replicas.is_some() || task.gang.is_some();
            (is_rank && !task.is_swept()).then_some(framework)
        })
    }

    /// Tasks of one framework that wait for the same things are one world.
    fn worlds(&self) -> Vec<World> {
        let is_alone = self.tasks.values().filter(|it| it.role() == Role::Main).nth(1).is_none();
        let mut worlds = BTreeMap::new();
        for (name, task) in &self.tasks {
            let Some(framework) = self.framework_of(name, task, is_alone) else { continue };
            let apart = (framework == Framework::Mpi).then_some(name);
            let world = worlds
                .entry((framework as u8, apart, &task.after, &task.after_any))
                .or_insert(World { framework, tasks: Vec::new() });
            world.tasks.push((name.clone(), task.replicas.unwrap_or(1)));
        }
        let mut worlds: Vec<_> = worlds.into_values().collect();
        for world in &mut worlds {
            world.tasks.sort_by_key(|(name, _)| !LEADERS.contains(&name.as_str()));
        }
        worlds
    }
}

fn port_name() -> Name {
    Name::resembling("rendezvous")
}

fn tensorflow_role(task: &Name) -> &str {
    Some(task.as_str()).filter(|name| TENSORFLOW_ROLES.contains(name)).unwrap_or("worker")
}

impl World {
    fn size(&self) -> u32 {
        self.tasks.iter().fold(0, |sum, (_, replicas)| sum.saturating_add(*replicas))
    }

    fn wire(&self, job: &mut JobSpec) {
        let named_gang = self.tasks.iter().find_map(|(it, _)| job.tasks[it].gang.clone()?.name);
        let gang = named_gang.unwrap_or_else(|| self.tasks[0].0.clone());
        let (size, mut first_rank) = (self.size(), 0);
        let mut tf_configs = (self.framework == Framework::TensorFlow).then(|| self.tf_configs());
        for (position, (name, replicas)) in self.tasks.iter().enumerate() {
            let task = &mut job.tasks[name];
            let mut variables = self.variables(task, first_rank, size);
            variables
                .extend(tf_configs.as_mut().and_then(Iterator::next).map(|it| ("TF_CONFIG", it)));
            first_rank += replicas;
            for (variable, value) in variables {
                if !job.env.contains_key(variable) {
                    task.env.entry(variable.into()).or_insert(value);
                }
            }
            task.framework = None;
            if self.framework == Framework::Mpi {
                launch_with_mpi(task, size, job.shell.as_deref());
                continue;
            }
            if position == 0 || self.framework == Framework::TensorFlow {
                task.ports.entry(port_name()).or_default();
            }
            // A parameter server never ends by itself.
            let serves = self.framework == Framework::TensorFlow && name.as_str() == "ps";
            if serves && self.tasks.len() > 1 {
                (task.sidecar, task.gang) = (true, None);
            } else if task.role() == Role::Main {
                task.gang.get_or_insert_with(Gang::default).name = Some(gang.clone());
            }
        }
    }

    /// All but `TF_CONFIG`.
    fn variables(
        &self,
        task: &TaskSpec,
        first_rank: u32,
        size: u32,
    ) -> Vec<(&'static str, String)> {
        let leader = &self.tasks[0].0;
        let host = Reference::host(leader, 0).to_string();
        let port = Reference::port(leader, 0, &port_name()).to_string();
        let (rank, size) = (Reference::Index { plus: first_rank }.to_string(), size.to_string());
        let gpus = (task.resources.gpu.unwrap_or_default().0 / Milli::ONE.0).max(1).to_string();
        let address = format!("{host}:{port}");
        let groups: &[(&[&'static str], &str)] = match self.framework {
            Framework::PyTorch => &[
                (&["MASTER_ADDR", "PET_MASTER_ADDR"], &host),
                (&["MASTER_PORT", "PET_MASTER_PORT"], &port),
                (&["RANK", "PET_NODE_RANK"], &rank),
                (&["WORLD_SIZE", "PET_NNODES"], &size),
                (&["PET_NPROC_PER_NODE"], &gpus),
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
                (&["WORLD_SIZE", "OMPI_MCA_orte_set_default_slots"], &size),
                (&["PRTE_MCA_prte_set_default_slots", "MPIEXEC_UNIVERSE_SIZE"], &size),
                // Ganger hands out no particular cores, so two jobs would bind to the same ones.
                (&["OMPI_MCA_hwloc_base_binding_policy"], "none"),
                (&["PRTE_MCA_hwloc_default_binding_policy"], "none"),
            ],
        };
        let unbuffered = [(&["PYTHONUNBUFFERED"][..], "1")];
        let groups = groups.iter().chain(&unbuffered);
        groups.flat_map(|(names, value)| names.iter().map(|it| (*it, value.to_string()))).collect()
    }

    /// One for each task, in order.
    fn tf_configs(&self) -> impl Iterator<Item = String> {
        let (mut cluster, mut places) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (name, replicas) in &self.tasks {
            let role = tensorflow_role(name);
            let addresses = cluster.entry(role).or_default();
            places.push((role, Reference::Index { plus: addresses.len() as u32 }));
            addresses.extend((0..*replicas).map(|index| {
                let port = Reference::port(name, index, &port_name());
                format!("{}:{port}", Reference::host(name, index))
            }));
        }
        let cluster = serde_json::json!(cluster).to_string();
        places.into_iter().map(move |(role, index)| {
            format!(r#"{{"cluster":{cluster},"task":{{"type":"{role}","index":{index}}}}}"#)
        })
    }
}

/// MPI starts its own ranks, so they are one attempt with the resources of all.
fn launch_with_mpi(task: &mut TaskSpec, ranks: u32, job_shell: Option<&str>) {
    task.resources.cpu.get_or_insert(Milli::ONE);
    let each = std::mem::take(&mut task.resources);
    task.resources = Resources::default().plus(&each, ranks.into());
    task.memory_limit.iter_mut().filter_map(|limit| limit.0.as_mut()).for_each(|limit| {
        limit.0 = limit.0.saturating_mul(ranks.into());
    });
    (task.replicas, task.parallelism, task.gang) = (None, None, None);
    let launches = |word: &String| MPI_LAUNCHERS.iter().any(|it| word.contains(it));
    if task.run.is_empty() || task.run.words().iter().any(launches) {
        return;
    }
    let mut words: Vec<_> = ["mpirun", "-n", &ranks.to_string()].map(String::from).into();
    match &task.run {
        Command::Argv(own) => words.extend_from_slice(own),
        Command::Shell(text) => {
            let script = Command::script(task.shell.as_deref().or(job_shell), text);
            words.extend(script.iter().map(|word| Command::escape(word)));
        }
    }
    task.run = Command::Argv(words);
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::{JobSpec, validate};

    #[test]
    fn tensorflow_worlds_that_cannot_all_have_ports_are_refused_before_they_are_wired() {
        let mut job: JobSpec =
            from_value(json!({"name": "j", "framework": "tensorflow", "tasks": {
                "a": {"run": "x", "replicas": 3000},
                "b": {"run": "x", "replicas": 3000, "after": {"a": "succeeded"}},
            }}))
            .unwrap();
        assert_eq!(
            validate(&job)[0].to_string(),
            "framework: 6000 ranks are over the limit of 4000"
        );
        job.framework = Some(super::Framework::PyTorch);
        assert_eq!(validate(&job), []);
    }

    #[test]
    fn mpi_starts_a_shell_whose_words_are_quoted() {
        let task =
            json!({"run": "x", "replicas": 2, "framework": "mpi", "shell": "'/my tools/sh' -l"});
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {"t": task}})).unwrap();
        job.wire_frameworks();
        assert_eq!(
            job.tasks[0].run.words(),
            ["mpirun", "-n", "2", "/my tools/sh", "-l", "-c", "x"]
        );
    }
}
