//! A unit for the supervisor and its keepers, apart from the server's.
//!
//! The server's own unit can then stop and start while tasks run, and the tasks have a delegated
//! cgroup even where the server has none.

use std::{env, process::Command};

use super::{
    Manager, Service,
    detect::{is_in_session, is_under_user_manager},
    is_lingering,
};
use crate::{Account, random};

/// The means to start a program in a transient scope unit with a delegated cgroup.
#[derive(Debug, Clone)]
pub struct Scope {
    manager: Manager,
    /// The server's unit, if it has one.
    service: Option<Service>,
}

impl Scope {
    /// `None` where a scope would not limit memory, would not outlast a logout, or would take
    /// tasks out of a unit that somebody else has put the server in, such as a CI runner's.
    pub fn available() -> Option<Self> {
        let manager = Manager::of_this_account()?;
        let service = Service::own();
        let is_allowed = match manager {
            Manager::System => service.is_some() || is_in_session() || is_under_user_manager(),
            Manager::User => {
                let lingers = || Account::current().is_ok_and(|account| is_lingering(&account));
                is_under_user_manager() || (is_in_session() && lingers())
            }
        };
        let service = service.filter(|service| service.manager == manager);
        (is_allowed && manager.delegates_memory()).then_some(Self { manager, service })
    }

    /// A command that becomes `program`, in the same process, once that is in a new scope.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.manager.command("systemd-run");
        for (name, value) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"GANGER_") {
                command.env(name, value);
            }
        }
        command.args(["--scope", "--quiet", "--collect", "--description=Ganger's tasks"]);
        command.arg(format!("--unit=ganger-tasks-{:016x}", random()));
        // With delegation, systemd also leaves the others alone when a task runs out of memory.
        command.args(["--property=Delegate=yes", "--property=TasksMax=infinity"]);
        // At shutdown every process gets this signal, in no set order. Tasks ignore it, and their
        // keepers stop them, so that none is taken to have failed or succeeded.
        command.arg("--property=KillSignal=SIGURG");
        if self.manager == Manager::System {
            command.arg("--property=After=network.target remote-fs.target");
        }
        if let Some(Service { name, slice, .. }) = &self.service {
            // The server then stops first, and starts nothing anew while the machine goes down.
            command.arg(format!("--property=Before={name}"));
            if slice.ends_with(".slice") {
                command.arg(format!("--slice={slice}"));
            }
        }
        command.arg(program);
        command
    }
}
