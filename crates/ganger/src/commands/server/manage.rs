//! `ganger server`: commands about the server itself. Only `enable` starts one.

use std::time::Duration;

use ganger_api::{MemoryLimits, Resource, Server, Warning};
use ganger_client::Client;
use serde_json::json;
use tokio::time::timeout;

use super::{backup, enable};
use crate::{
    background,
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, Table},
    view::words,
};

const STATUS_TIMEOUT: Duration = Duration::from_secs(10);
/// A server that is still starting can only be told once it listens.
const STOP_TIMEOUT: Duration = background::STARTUP_TIMEOUT;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Describe the server; fails if none answers
    Status,
    /// Stop the server; running tasks go on, and the next server adopts them
    Stop,
    /// Install and start a systemd unit, so that the server starts with the machine
    Enable(enable::Args),
    /// Stop the server, and remove that unit
    Disable(enable::Args),
    /// Recover what is intact of a damaged store
    Repair,
    /// Write one snapshot of the store to a file; tasks' logs are not in it
    Backup(Box<backup::Args>),
    /// Fill an empty store, which no server is using, from a backup
    Restore(Box<backup::Args>),
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let place = client.place();
        let late = |what, time: Duration| {
            Error::failed(format!("the server {place} did not {what} in {}s", time.as_secs()))
        };
        match self {
            Self::Status => {
                let answer = timeout(STATUS_TIMEOUT, client.server()).await;
                let server = answer.map_err(|_| late("answer", STATUS_TIMEOUT))??;
                let absent = || Error::failed(format!("no server is running {place}"));
                format.print(&server.ok_or_else(absent)?, |server| describe(server).to_string())?;
            }
            Self::Stop => {
                let stopped = timeout(STOP_TIMEOUT, client.stop_server()).await;
                let stopped = stopped.map_err(|_| late("stop", STOP_TIMEOUT))??;
                let line = if stopped { "the server has stopped" } else { "no server was running" };
                format.print(&json!({"stopped": stopped}), |_| line.into())?;
            }
            Self::Enable(args) => enable::enable(client, args, format).await?,
            Self::Disable(args) => enable::disable(client, args, format)?,
            Self::Repair => {
                let report =
                    ganger_server::repair(backup::own_home(client)?).map_err(Error::failed)?;
                format.print(&json!({"report": report}), |_| report.join("\n"))?;
            }
            Self::Backup(args) => backup::backup(client, *args, format).await?,
            Self::Restore(args) => backup::restore(client, *args, format)?,
        }
        Ok(Exit::SUCCESS)
    }
}

fn describe(server: &Server) -> Table {
    let Server { version, pid, home, started_at, live_jobs, .. } = server;
    let mut facts = Table::default();
    facts.row(["Server", &format!("running as pid {pid}, version {version}")]);
    facts.fact(
        "Unit",
        server.supervision.as_ref().and_then(|supervision| supervision.unit.as_ref()),
    );
    facts.row(["Home", home]);
    facts.fact("Listening", server.listening.as_ref());
    facts.row(["Engine", &words::word(server.engine)]);
    facts.row(["Store", &server.store]);
    facts.row(["Role", &words::word(server.role)]);
    facts.row(["Leader", &server.leader]);
    facts.row(["Started", &words::age(*started_at)]);
    facts.row(["Live jobs", &live_jobs.to_string()]);
    facts.fact("Refusing work", server.refusing.as_ref());
    for Warning { at, message } in &server.warnings {
        facts.row(["Warning", &format!("{}: {message}", words::age(*at))]);
    }
    for Resource { name, total, used } in &server.resources {
        let used = words::amount(name, *used);
        let total = words::amount(name, *total);
        facts.row([name, &format!("{used} of {total} reserved")]);
    }
    let memory_limits =
        match server.supervision.as_ref().map(|supervision| supervision.memory_limits) {
            Some(MemoryLimits::Cgroup) => "enforced by cgroups",
            Some(MemoryLimits::Measured) => "enforced by measuring",
            None if server.limits_memory => "enforced",
            None => "not enforced",
        };
    facts.row(["Memory limits", memory_limits]);
    facts
}
