//! The environment variables that this engine sets, and what a task inherits from its submitter.

use ganger_engine::Submission;
use ganger_linux::DEFAULT_PATH;
use ganger_spec::Env;

use crate::state::path_text;

/// Holds the keeper's id, by which its processes can be recognised after its death.
pub const KEEPER_VARIABLE: &str = "GANGER_KEEPER";

/// Holds the name of the socket at which a session's relay meets the server.
pub const SESSION_SOCKET_VARIABLE: &str = "GANGER_DOOR";
pub const CHECKPOINT_VARIABLE: &str = "GANGER_CHECKPOINT_DIR";
/// Holds the path of the task's `log`. It is also how the keeper learns of that file.
pub const LOG_FILE_VARIABLE: &str = "GANGER_LOG_FILE";
pub const GPU_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// Unless this variable is set, CUDA counts the fastest device first, and an index could mean
/// another task's GPU.
pub const ORDER_VARIABLE: &str = "CUDA_DEVICE_ORDER";
pub const UUIDS_VARIABLE: &str = "GANGER_GPU_UUIDS";

/// Whether the variable describes one attempt, so that another must not inherit it.
pub fn is_attempt_variable(name: &str) -> bool {
    matches!(
        name,
        SESSION_SOCKET_VARIABLE
            | CHECKPOINT_VARIABLE
            | KEEPER_VARIABLE
            | LOG_FILE_VARIABLE
            | GPU_VARIABLE
            | ORDER_VARIABLE
            | UUIDS_VARIABLE
            | "NVIDIA_VISIBLE_DEVICES"
            | "HIP_VISIBLE_DEVICES"
            | "ROCR_VISIBLE_DEVICES"
            | "GPU_DEVICE_ORDINAL"
            | "ZE_AFFINITY_MASK"
    ) || ganger_task_env::is_own_variable(name)
}

/// Removes from a submitter's environment what describes the attempt that it runs in, if any. A job
/// may inherit the rest.
pub fn forget_attempt(env: &mut Env) {
    ganger_task_env::forget_task(env);
    env.retain(|name, _| !is_attempt_variable(name));
}

/// The variables that a process on the host has from its submitter.
pub fn inherited(submission: &Submission) -> Env {
    let mut env = submission.captured_env();
    env.retain(|name, _| !is_attempt_variable(name));
    env.entry("PATH".into()).or_insert_with(|| DEFAULT_PATH.into());
    env.entry("HOME".into())
        .or_insert_with(|| path_text(&std::env::home_dir().unwrap_or_else(|| "/".into())));
    env
}
