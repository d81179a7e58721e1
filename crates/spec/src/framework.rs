//! `framework`: ranks and addresses for the usual trainers, spelt out in the job's plainer fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Command, Gang, JobSpec, Milli, Name, Process, Reference, Resources, Role, Shell, TaskSpec,
    limits, python_hook,
};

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
const TF_CONFIG: &str = "TF_CONFIG";
/// How many ranks a launcher starts in one replica.
const TORCHRUN_RANKS: &str = "PET_NPROC_PER_NODE";
const MPIRUN_RANKS: &str = "OMPI_MCA_orte_set_default_slots";

/// Tasks that train together, each with its number of replicas, in the order of their ranks.
struct World {
    framework: Framework,
    tasks: Vec<(Name, u32)>,
}

/// What a job's TensorFlow tasks are told in `TF_CONFIG`.
///
/// That variable lists every rank, so a copy in each task would grow with the square of the job.
/// It is therefore not stored. An engine makes one of these for a job, and adds the variable to
/// the processes of each attempt that it starts.
#[derive(Debug, Default)]
pub struct TensorFlowClusters {
    /// For each world, the addresses of its ranks by role, as JSON with references in it.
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
                let port = Reference::port(name, index, &port_name());
                addresses.push(format!("{}:{port}", Reference::host(name, index)));
            }
        }
        self.clusters.push(serde_json::json!(by_role).to_string());
    }

    /// Gives `TF_CONFIG` to those of a task's processes that do not set it, if the task is a rank.
    pub fn configure<'a>(&self, task: &Name, processes: impl Iterator<Item = &'a mut Process>) {
        let Some(member) = self.members.get(task) else { return };
        let (cluster, role) = (&self.clusters[member.cluster], tensorflow_role(task));
        let index = Reference::Index { plus: member.first_index };
        for process in processes {
            process.env.entry(TF_CONFIG.into()).or_insert_with(|| {
                format!(r#"{{"cluster":{cluster},"task":{{"type":"{role}","index":{index}}}}}"#)
            });
        }
    }
}

impl JobSpec {
    pub fn uses_frameworks(&self) -> bool {
        self.framework.is_some() || self.tasks.values().any(|task| task.framework.is_some())
    }

    /// Replaces `framework` with the variables, ports and gangs that it stands for. Only the ranks
    /// of TensorFlow keep it, for [`TensorFlowClusters`]. Variables that the job sets itself are
    /// kept. The job must be valid.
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
        if u64::from(largest) > most {
            return Some(format!("{largest} ranks are over the limit of {most}"));
        }
        let shell_users = worlds.iter().filter(|world| world.copies_job_shell(self)).count();
        if shell_users > 1 && self.shell.as_ref()?.len() > limits::MPI_SHELL_BYTES {
            return Some(format!(
                "several MPI tasks cannot share a `shell` of more than {} bytes; put it in a script",
                limits::MPI_SHELL_BYTES
            ));
        }
        None
    }

    /// Whether a `TF_CONFIG` is sure to be too long for a program.
    pub(crate) fn tensorflow_fault(&self) -> Option<String> {
        if self.env.contains_key(TF_CONFIG) {
            return None;
        }
        let worlds = self.worlds();
        let world = worlds.iter().find(|world| {
            world.framework == Framework::TensorFlow
                && world.least_cluster_bytes(self) > limits::ARGUMENT_BYTES
                && world.tasks.iter().any(|(name, _)| !self.tasks[name].env.contains_key(TF_CONFIG))
        })?;
        Some(format!(
            "with the host names of {} ranks, {TF_CONFIG} would have more than the {} bytes that \
             Linux allows; give their tasks shorter names",
            world.size(),
            limits::ARGUMENT_BYTES
        ))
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

impl TaskSpec {
    /// How many ranks share one replica's resources, once its `framework` is wired.
    pub fn ranks_per_replica(&self) -> u64 {
        let count = |name: &str| self.env.get(name)?.parse().ok();
        count(TORCHRUN_RANKS).or_else(|| count(MPIRUN_RANKS)).unwrap_or(1).max(1)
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
                task.ports.entry(port_name()).or_default();
            }
            // A parameter server never ends by itself.
            let serves = self.framework == Framework::TensorFlow && name.as_str() == "ps";
            if serves && self.tasks.len() > 1 {
                (task.sidecar, task.gang) = (true, None);
            } else if task.role() == Role::Main {
                task.gang.get_or_insert_with(Gang::default).name = Some(gang.clone());
            }
            if matches!(self.framework, Framework::Jax | Framework::XgBoost) && size > 1 {
                python_hook::add(job, name);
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
        // Open MPI refuses to run as root, which is whom most images run as.
        let as_root = [(&["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"][..], "1")];
        let is_root_usual = self.framework == Framework::Mpi && task.has_image();
        let groups = groups.iter().chain(if is_root_usual { &as_root[..] } else { &[] });
        groups.flat_map(|(names, value)| names.iter().map(|it| (*it, value.to_string()))).collect()
    }

    fn copies_job_shell(&self, job: &JobSpec) -> bool {
        let task = &job.tasks[&self.tasks[0].0];
        self.framework == Framework::Mpi
            && task.shell.is_none()
            && matches!(task.run, Command::Shell(_))
    }

    /// A lower bound on the list of the ranks' addresses. In containers, a rank's host name is
    /// made from its task's, which Kubernetes cuts to the length of a DNS label.
    fn least_cluster_bytes(&self, job: &JobSpec) -> usize {
        const DNS_LABEL_BYTES: usize = 63;
        let mut bytes = 0;
        for (name, replicas) in &self.tasks {
            let task = &job.tasks[name];
            if task.has_image() && !job.on_host && task.hostnames.is_empty() {
                let host = (name.as_str().chars().count() + "-0".len()).min(DNS_LABEL_BYTES);
                bytes += *replicas as usize * (host + r#"":10000","#.len());
            }
        }
        bytes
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
            let script = Shell::from(task.shell.as_deref().or(job_shell)).words(text);
            words.extend(script.iter().map(|word| Command::escape(word)));
        }
    }
    task.run = Command::Argv(words);
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::TensorFlowClusters;
    use crate::{JobSpec, validate};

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
        job.wire_frameworks();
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
