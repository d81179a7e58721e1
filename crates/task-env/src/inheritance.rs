//! What a job that is submitted from inside a task must not take over from that task.
//!
//! Ganger's own variables and those of trainers are known by name. The rest have names that a user
//! could have set too, so the task is given lists of them. An entry is `NAME`, or `NAME:SUM` for a
//! variable that counts as the user's once the task has changed its value.

use ganger_spec::{Env, Reference, TaskSpec};

use crate::{HOST_VARIABLE, INVITATION_VARIABLE, TASK_VARIABLE, identity::is_port_variable};

const PARAMETER_LIST: &str = "GANGER_SET_FOR_REPLICA";
const DEFAULT_LIST: &str = "GANGER_SET_FOR_TASK";

const OWN: [&str; 19] = [
    "GANGER_JOB",
    TASK_VARIABLE,
    "GANGER_INDEX",
    "GANGER_REPLICAS",
    "GANGER_ATTEMPT",
    "GANGER_ITEM",
    "GANGER_SLOT",
    "GANGER_VERDICT",
    "GANGER_SERVICE",
    "GANGER_REVISION",
    "GANGER_DUE",
    "GANGER_CPUS",
    "GANGER_MEMORY",
    "GANGER_GPUS",
    "GANGER_JOINED",
    INVITATION_VARIABLE,
    HOST_VARIABLE,
    PARAMETER_LIST,
    DEFAULT_LIST,
];

/// What `framework`, a manifest, `torchrun` or `mpirun` tells a rank of its place. The first name
/// of a set shows that the task has that set. One that ends in `_` is a prefix.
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

/// Whether it is one of the variables in which Ganger describes an attempt on any engine.
pub fn is_own_variable(name: &str) -> bool {
    OWN.contains(&name) || is_port_variable(name)
}

/// If `env` was captured inside a task, removes what only describes that task, but for the
/// variables that are Ganger's own.
pub fn forget_task(env: &mut Env) {
    if !env.contains_key(TASK_VARIABLE) {
        return;
    }
    for set in OF_RANKS {
        if env.contains_key(set[0]) {
            let names = |name: &str, entry: &str| match entry.ends_with('_') {
                true => name.starts_with(entry),
                false => name == entry,
            };
            env.retain(|name, _| !set.iter().any(|entry| names(name, entry)));
        }
    }
    let lists = [PARAMETER_LIST, DEFAULT_LIST].map(|list| env.remove(list).unwrap_or_default());
    for entry in lists.iter().flat_map(|list| list.split_whitespace()) {
        let (name, has_sum) = entry.split_once(':').map_or((entry, false), |it| (it.0, true));
        if !has_sum || env.get(name).is_some_and(|value| entry == summed(name, value)) {
            env.remove(name);
        }
    }
    ganger_spec::forget_python_hook(env);
}

/// Adds the list of a replica's parameters to them.
pub(crate) fn note_parameters(parameters: &mut Env) {
    let users = parameters.iter().filter(|(name, _)| !is_own_variable(name));
    let entries = users.map(|(name, value)| summed(name, value)).collect();
    add_list(parameters, PARAMETER_LIST, entries);
}

/// Adds the list of a task's defaults to them, with those of its variables that have references.
pub(crate) fn note_defaults(defaults: &mut Env, task: &TaskSpec) {
    let mut entries: Vec<_> = defaults.iter().map(|(name, value)| summed(name, value)).collect();
    let of_processes = task.processes.iter().flat_map(|process| &process.env);
    let wired =
        task.env.iter().chain(of_processes).filter(|(_, value)| value.contains(Reference::OPENING));
    entries.extend(wired.map(|(name, _)| name.clone()));
    add_list(defaults, DEFAULT_LIST, entries);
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

fn summed(name: &str, value: &str) -> String {
    format!("{name}:{:x}", crc32fast::hash(value.as_bytes()))
}
