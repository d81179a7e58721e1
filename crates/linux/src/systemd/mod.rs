//! systemd, through its own commands. Sessions and cgroups are its business, so Ganger asks for
//! what it needs, and changes none of its settings.

mod login;
mod scope;

use std::{
    env,
    ffi::OsStr,
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::geteuid;

pub use self::{
    login::{enable_lingering, is_lingering, keep_logged_in, outlives_session},
    scope::Scope,
};
use crate::{DEFAULT_PATH, cgroup};

/// With this set to `1`, Ganger behaves as on a machine without systemd.
pub const OPT_OUT_VARIABLE: &str = "GANGER_NO_SYSTEMD";

/// A service manager that this process may give orders to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    System,
    /// The account's own, which runs while the account is logged in, or lingers.
    User,
}

impl Manager {
    pub fn of_this_account() -> Option<Self> {
        if !is_in_use() {
            return None;
        }
        Some(if geteuid().is_root() { Self::System } else { Self::User })
    }

    pub fn is_running(self) -> bool {
        self == Self::System || has_manager(geteuid().as_raw())
    }

    /// Whether a unit of this manager can be given a cgroup that limits memory.
    pub fn delegates_memory(self) -> bool {
        let uid = geteuid().as_raw();
        let cgroup = match self {
            Self::System => String::new(),
            Self::User => format!("user.slice/user-{uid}.slice/user@{uid}.service"),
        };
        cgroup::offers_memory(&Path::new("/sys/fs/cgroup").join(cgroup))
    }

    /// `systemctl` or `systemd-run`, for this manager.
    pub fn command(self, program: &str) -> Command {
        let mut command = command(program);
        if self == Self::User {
            command.arg("--user").env("XDG_RUNTIME_DIR", runtime_folder(geteuid().as_raw()));
        }
        command
    }

    pub fn systemctl(self, words: &[&str]) -> io::Result<String> {
        run(self.command("systemctl").args(words))
    }

    /// Whether the unit starts whenever this manager does.
    pub fn is_enabled(self, unit: &str) -> bool {
        self.systemctl(&["is-enabled", unit]).is_ok_and(|state| state == "enabled")
    }
}

/// A service that this process is the main process of.
#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    pub manager: Manager,
    slice: String,
}

impl Service {
    pub fn own() -> Option<Self> {
        let is_main_process = match env::var("SYSTEMD_EXEC_PID") {
            Ok(pid) => pid == std::process::id().to_string(),
            // systemd sets that only from version 248 on.
            Err(_) => env::var_os("INVOCATION_ID").is_some() && is_child_of_manager(),
        };
        if !is_main_process {
            return None;
        }
        let cgroup = cgroup::own_unified()?;
        let name = |cgroup: &Path| cgroup.file_name().and_then(OsStr::to_str).map(str::to_owned);
        Some(Self {
            name: name(&cgroup).filter(|name| name.ends_with(".service"))?,
            manager: if is_under_user_manager() { Manager::User } else { Manager::System },
            slice: name(cgroup.parent()?)?,
        })
    }
}

/// Whether systemd is this machine's process 1.
pub fn is_booted() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

fn is_in_use() -> bool {
    env::var_os(OPT_OUT_VARIABLE).is_none_or(|value| value != "1") && is_booted()
}

/// What `XDG_RUNTIME_DIR` is in a session of the account.
pub fn runtime_folder(uid: u32) -> PathBuf {
    format!("/run/user/{uid}").into()
}

fn has_manager(uid: u32) -> bool {
    runtime_folder(uid).join("systemd/private").exists()
}

fn is_child_of_manager() -> bool {
    let parent = std::os::unix::process::parent_id();
    std::fs::read_to_string(format!("/proc/{parent}/comm")).is_ok_and(|name| name == "systemd\n")
}

fn is_under(prefix: &str, suffix: &str) -> bool {
    let cgroup = cgroup::own_unified().unwrap_or_default();
    let mut units = cgroup.iter().filter_map(OsStr::to_str);
    units.any(|unit| unit.starts_with(prefix) && unit.ends_with(suffix))
}

fn is_under_user_manager() -> bool {
    is_under("user@", ".service")
}

fn is_in_session() -> bool {
    is_under("session-", ".scope")
}

/// One of systemd's programs, with nothing of our environment to steer it.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", DEFAULT_PATH).current_dir("/").stdin(Stdio::null());
    command
}

/// Returns what the command printed, or else its complaint.
pub fn run(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr).trim().replace('\n', " ");
    Err(io::Error::other(format!("{}: {complaint}", command.get_program().display())))
}
