//! Whether systemd runs here, and where in its units this process is.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use crate::cgroup;

/// A variable that, set to `1`, makes Ganger behave as on a machine without systemd.
pub const OPT_OUT_VARIABLE: &str = "GANGER_NO_SYSTEMD";

/// Whether systemd is this machine's process 1.
pub fn is_booted() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

pub fn is_in_use() -> bool {
    env::var_os(OPT_OUT_VARIABLE).is_none_or(|value| value != "1") && is_booted()
}

/// What `XDG_RUNTIME_DIR` is in a session of the account.
pub fn runtime_folder(uid: u32) -> PathBuf {
    format!("/run/user/{uid}").into()
}

/// Whether the account's own service manager runs.
pub fn has_manager(uid: u32) -> bool {
    runtime_folder(uid).join("systemd/private").exists()
}

pub fn is_child_of_manager() -> bool {
    let parent = std::os::unix::process::parent_id();
    std::fs::read_to_string(format!("/proc/{parent}/comm")).is_ok_and(|name| name == "systemd\n")
}

/// Whether this process is in a unit whose name begins and ends so.
fn is_under(prefix: &str, suffix: &str) -> bool {
    let cgroup = cgroup::own_unified().unwrap_or_default();
    let mut units = cgroup.iter().filter_map(OsStr::to_str);
    units.any(|unit| unit.starts_with(prefix) && unit.ends_with(suffix))
}

pub fn is_under_user_manager() -> bool {
    is_under("user@", ".service")
}

pub fn is_in_session() -> bool {
    is_under("session-", ".scope")
}
