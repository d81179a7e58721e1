//! What a job that is submitted from inside a task must not take over from that task.
//!
//! Ganger's own variables and those of trainers are known by name. The rest have names that a user
//! could have set too, so the task is given lists of them. An entry is `NAME`, or `NAME:SUM` for a
//! variable that counts as the user's once the task has changed its value.

use ganger_spec::{Env, Reference, TaskSpec};

use crate::names::{DEFAULT_LIST, PARAMETER_LIST, TASK_VARIABLE, is_own_variable};

/// What `framework`, a manifest, `torchrun` or `mpirun` tells a rank of its place. The first name
/// of a set shows that the task has that set. A name that ends in `_` is a prefix.
const OF_RANKS: [&[&str]; 13] = [
    &["WORLD_SIZE", "RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"],
    &["PET_NNODES", "PET_"],
    &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_", "GROUP_RANK", "GROUP_WORLD_SIZE"],
    &["ROLE_WORLD_SIZE", "ROLE_RANK", "ROLE_NAME"],
    &["TF_CONFIG"],
    &["COORDINATOR_PORT", "COORDINATOR_ADDRESS", "NUM_PROCESSES", "PROCESS_ID"],
    &["JAX_NUM_PROCESSES", "JAX_COORDINATOR_ADDRESS", "JAX_PROCESS_ID"],
    &["DMLC_NUM_WORKER", "DMLC_TRACKER_", "DMLC_TASK_ID"],
    &["VC_TASK_INDEX", "VC_"],
    &["WORKER_ADDRS", "WORKER_PORT"],
    &["PADDLE_JOB_ID", "PADDLE_MASTER", "PADDLE_NNODES", "PADDLE_SERVER_NUM", "PADDLE_TRAINER_NUM"],
    &[
        "MPIEXEC_UNIVERSE_SIZE",
        "OMPI_MCA_orte_set_default_slots",
        "PRTE_MCA_prte_set_default_slots",
    ],
    &["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_", "OMPI_UNIVERSE_", "OMPI_MCA_orte_", "PMIX_"],
];

/// If `env` was captured inside a task, removes what only describes that task, but for the
/// variables that are Ganger's own.
pub fn forget_task(env: &mut Env) {
    if !env.contains_key(TASK_VARIABLE) {
        return;
    }
    for set in OF_RANKS {
        if env.contains_key(set[0]) {
            let names = |name: &str, entry: &str| {
                if entry.ends_with('_') { name.starts_with(entry) } else { name == entry }
            };
            env.retain(|name, _| !set.iter().any(|entry| names(name, entry)));
        }
    }
    let lists = [PARAMETER_LIST, DEFAULT_LIST].map(|list| env.remove(list).unwrap_or_default());
    for entry in lists.iter().flat_map(|list| list.split_whitespace()) {
        match entry.split_once(':') {
            None => drop(env.remove(entry)),
            Some((name, _))
                if env.get(name).is_some_and(|value| entry == entry_with_sum(name, value)) =>
            {
                env.remove(name);
            }
            Some(_) => {}
        }
    }
    ganger_spec::forget_python_hook(env);
}

/// Adds the list of a replica's parameters to them.
pub(crate) fn note_parameters(parameters: &mut Env) {
    let users = parameters.iter().filter(|(name, _)| !is_own_variable(name));
    let entries = users.map(|(name, value)| entry_with_sum(name, value)).collect();
    add_list(parameters, PARAMETER_LIST, entries);
}

/// Adds the list of a task's defaults to them, with those of its variables that have references.
pub(crate) fn note_defaults(defaults: &mut Env, task: &TaskSpec) {
    let mut entries: Vec<_> =
        defaults.iter().map(|(name, value)| entry_with_sum(name, value)).collect();
    let of_processes = task.processes.iter().flat_map(|process| &process.env);
    let with_references =
        task.env.iter().chain(of_processes).filter(|(_, value)| value.contains(Reference::OPENING));
    entries.extend(with_references.map(|(name, _)| name.clone()));
    add_list(defaults, DEFAULT_LIST, entries);
}

/// Whether a task's variable has a value that Ganger gave it as a default.
pub(crate) fn is_default(env: &Env, name: &str) -> bool {
    let (Some(list), Some(value)) = (env.get(DEFAULT_LIST), env.get(name)) else { return false };
    let wanted = entry_with_sum(name, value);
    list.split_whitespace().any(|entry| entry == wanted)
}

/// Sets a variable in a task's environment, and lists it as a default.
pub(crate) fn set_default(env: &mut Env, name: &str, value: String) {
    let list = env.entry(DEFAULT_LIST.into()).or_default();
    list.push(' ');
    list.push_str(&entry_with_sum(name, &value));
    env.insert(name.into(), value);
}

fn add_list(env: &mut Env, name: &str, entries: Vec<String>) {
    let mut list = entries.join(" ");
    // A list that is too long for a variable would keep the task from starting.
    if list.len() > ganger_spec::limits::ARGUMENT_BYTES / 2 {
        let kept = list.floor_char_boundary(ganger_spec::limits::ARGUMENT_BYTES / 2);
        list.truncate(list[..kept].rfind(' ').unwrap_or(0));
    }
    if !list.is_empty() {
        env.insert(name.into(), list);
    }
}

/// The entry `NAME:SUM` of a list.
fn entry_with_sum(name: &str, value: &str) -> String {
    format!("{name}:{:x}", crc32fast::hash(value.as_bytes()))
}
