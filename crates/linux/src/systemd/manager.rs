//! The service managers, and the service that this process may be.

use std::{env, ffi::OsStr, io, path::Path, process::Command};

use rustix::process::geteuid;

use super::{
    command::{command, run},
    detect::{has_manager, is_child_of_manager, is_in_use, is_under_user_manager, runtime_folder},
};
use crate::cgroup;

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
    pub(super) slice: String,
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
