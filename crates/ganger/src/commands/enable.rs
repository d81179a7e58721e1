//! `ganger server enable` and `disable`: whether a server starts with the machine.

use std::{fs, io};

use ganger_api::{EngineKind, Server};
use ganger_client::{Home, Setup, SharedFolder};
use ganger_linux::{
    Account,
    systemd::{self, Manager},
};
use serde_json::json;

use super::{config, server};
use crate::{
    client::Client,
    error::{Error, Result},
    lingering,
    unit::{USUAL_ADMINS, Unit},
    view::Format,
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The one server for all of this machine's users. It needs root
    #[arg(long)]
    shared: bool,
}

/// A server of this machine, with its unit.
struct Subject {
    home: Home,
    unit: Unit,
    manager: Manager,
}

impl Args {
    fn subject(&self, client: &Client) -> Result<Subject> {
        if client.home().is_none() && client.shared().is_none() {
            return Err(Error::input("this is for a server of this machine; leave out --server"));
        }
        let Some(manager) = Manager::of_this_account() else {
            return Err(Error::failed(
                "systemd is not in use here; have whatever starts this machine's services run `ganger serve`",
            ));
        };
        match client.home() {
            _ if self.shared && manager != Manager::System => {
                Err(Error::input("only root can enable or disable the shared server"))
            }
            _ if self.shared => {
                let shared = SharedFolder::locate();
                Ok(Subject { home: shared.home(), unit: Unit::shared(&shared), manager })
            }
            Some(home) => {
                Ok(Subject { home: home.clone(), unit: Unit::personal(home, manager), manager })
            }
            None => Err(Error::input(
                "commands here go to the shared server; for that, root adds --shared",
            )),
        }
    }
}

pub async fn enable(client: &Client, args: Args, format: Format) -> Result<()> {
    let Subject { home, mut unit, manager } = args.subject(client)?;
    check_options_are_kept(&home, args.shared)?;
    unit.leaves_admins_to_config = home.config().exists()
        && config::read(&home.config(), ["--shared".into()])?.args.admin_group.is_some();
    let failed = |error| Error::failed(format!("cannot enable {}: {error}", unit.name));
    if manager == Manager::User {
        lingering::ensure().map_err(failed)?;
    }
    let path = unit.install().map_err(failed)?;
    // It may be outside the unit, or of an earlier release. The next one adopts its tasks.
    server::stop(&Client::of(home)).await?;
    unit.start().map_err(|error| {
        Error::failed(format!("the server did not start; see `{}` ({error})", unit.log_command()))
    })?;
    format.print(&json!({"enabled": true, "unit": unit.name, "path": path}), |_| {
        format!("the server runs, and starts with the machine, as {}", path.display())
    })
}

pub fn disable(client: &Client, args: Args, format: Format) -> Result<()> {
    let Subject { home, unit, .. } = args.subject(client)?;
    let failed = |error| Error::failed(format!("cannot disable {}: {error}", unit.name));
    let was_enabled = unit.uninstall().map_err(failed)?;
    if args.shared && !home.is_served() {
        // While it is there, commands wait for the shared server rather than start their own.
        match fs::remove_file(SharedFolder::locate().socket()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed(error)),
            _ => {}
        }
    }
    format.print(&json!({"enabled": false, "unit": unit.name}), |_| {
        if was_enabled {
            "the server has stopped, and no longer starts with the machine; running tasks go on"
                .into()
        } else {
            format!("{} was not enabled", unit.name)
        }
    })
}

/// The unit passes no options, so a server that had some would come back as another.
fn check_options_are_kept(home: &Home, is_shared: bool) -> Result<()> {
    if let Some(pid) = home.server_pid() {
        let line =
            fs::read_to_string(format!("/proc/{}/cmdline", pid.as_raw_pid())).unwrap_or_default();
        let line = line.replace('\0', " ").replace(USUAL_ADMINS, "").replace(" --shared", "");
        if let Some((_, options)) = line.split_once(" serve ")
            && !options.trim().is_empty()
        {
            return Err(Error::input(format!(
                "the server runs with `{}`, which the unit would not pass; write those options in {}, \
                 and stop it",
                options.trim(),
                home.config().display()
            )));
        }
    }
    let last = Setup::recall(home).map_err(Error::failed)?;
    if home.config().exists()
        || last == Setup::default()
        || last == (Setup { is_shared, ..Setup::default() })
    {
        return Ok(());
    }
    Err(Error::input(format!(
        "the last server had an engine, a store or a log folder of its own; first write those \
         options in {}",
        home.config().display()
    )))
}

/// What to do so that the server comes back after a reboot. `None` if it already does, or if it
/// is not this machine's to start.
pub fn reboot_advice(client: &Client, server: Option<&Server>) -> Option<&'static str> {
    let is_shared = client.shared().is_some();
    if server.is_some_and(|server| server.engine != EngineKind::Local)
        || (client.home().is_none() && !is_shared)
    {
        return None;
    }
    let Some(manager) = Manager::of_this_account() else {
        return Some("have whatever starts this machine's services run `ganger serve`");
    };
    // The server may run as a unit of any name.
    let mut units: Vec<_> =
        server.and_then(|server| server.supervision.clone()?.unit).into_iter().collect();
    units.extend(client.shared().map(|shared| Unit::shared(shared).name));
    units.extend(client.home().map(|home| Unit::personal(home, manager).name));
    let lingers = || Account::current().is_ok_and(|account| systemd::is_lingering(&account));
    let starts_at_boot = |unit: &String| {
        Manager::System.is_enabled(unit)
            || (manager == Manager::User && manager.is_enabled(unit) && lingers())
    };
    if units.iter().any(starts_at_boot) {
        None
    } else if is_shared {
        Some("have root run `ganger server enable --shared`")
    } else {
        Some("run `ganger server enable`")
    }
}
