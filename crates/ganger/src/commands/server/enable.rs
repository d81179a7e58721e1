//! `ganger server enable` and `disable`: whether a server starts with the machine.

use std::{fs, io};

use ganger_client::{Client, Home, Setup, SharedFolder};
use ganger_linux::systemd::Manager;
use serde_json::json;

use crate::{
    background,
    error::{Error, Result},
    output::Format,
    server_options::{Config, log_filter},
    systemd::{DEFAULT_ADMINS, Unit, lingering},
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
        if !client.is_on_this_machine() {
            return Err(Error::input("this is for a server of this machine; leave out --server"));
        }
        let Some(manager) = Manager::of_this_account() else {
            return Err(Error::failed(
                "systemd is not in use here; have whatever starts this machine's services run `ganger serve`",
            ));
        };
        if self.shared {
            if manager != Manager::System {
                return Err(Error::input("only root can enable or disable the shared server"));
            }
            let shared = SharedFolder::locate();
            return Ok(Subject { home: shared.home(), unit: Unit::shared(&shared), manager });
        }
        let Some(home) = client.home() else {
            return Err(Error::input(
                "commands here go to the shared server; for that, root adds --shared",
            ));
        };
        Ok(Subject { home: home.clone(), unit: Unit::personal(home, manager), manager })
    }
}

pub async fn enable(client: &Client, args: Args, format: Format) -> Result<()> {
    let Subject { home, mut unit, manager } = args.subject(client)?;
    check_options_are_kept(&home, args.shared)?;
    unit.leaves_admins_to_config = home.config().exists()
        && Config::read(&home.config(), ["--shared".into()])?.args.admin_group.is_some();
    unit.log_filter = log_filter();
    let failed = |error| Error::failed(format!("cannot enable {}: {error}", unit.name));
    if manager == Manager::User {
        lingering::ensure().map_err(failed)?;
    }
    let path = unit.install().map_err(failed)?;
    // A server that runs may be outside the unit, or of an earlier release. The next adopts its
    // tasks.
    Client::at(home).stop_server().await?;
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
        // While the socket is there, commands wait for the shared server rather than start their
        // own.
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
        let line = format!(" {}", background::arguments_of(pid).join(" "));
        let line = line.replace(DEFAULT_ADMINS, "").replace(" --shared", "");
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
    let last = Setup::load(home).map_err(Error::failed)?;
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
