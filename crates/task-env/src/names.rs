//! The names of the variables that are Ganger's own.

use ganger_task::wire::{HOST_VARIABLE, INVITATION_VARIABLE};

/// Holds the task's name. An environment that has it was captured inside a task.
pub const TASK_VARIABLE: &str = "GANGER_TASK";
/// Holds the path of the file to which a task writes items for others.
pub const ITEMS_VARIABLE: &str = "GANGER_ITEMS";
pub const PORT_PREFIX: &str = "GANGER_PORT_";
pub const ADDRESS_PREFIX: &str = "GANGER_ADDR_";
/// Lists the variables that are the replica's parameters.
pub const PARAMETER_LIST: &str = "GANGER_SET_FOR_REPLICA";
/// Lists the variables that Ganger has set or filled in for the task.
pub const DEFAULT_LIST: &str = "GANGER_SET_FOR_TASK";

const OWN: [&str; 23] = [
    "GANGER_JOB",
    TASK_VARIABLE,
    "GANGER_INDEX",
    "GANGER_REPLICAS",
    "GANGER_ATTEMPT",
    "GANGER_ITEM",
    ITEMS_VARIABLE,
    "GANGER_SLOT",
    "GANGER_VERDICT",
    "GANGER_REASON",
    "GANGER_MESSAGE",
    "GANGER_JOB_NAME",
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

/// Whether `name` is one of the variables in which Ganger describes an attempt on any engine.
pub fn is_own_variable(name: &str) -> bool {
    OWN.contains(&name) || name.starts_with(PORT_PREFIX) || name.starts_with(ADDRESS_PREFIX)
}
