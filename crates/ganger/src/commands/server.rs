//! `ganger server`: commands about the server itself. Only `enable` starts one.

use std::time::Duration;

use ganger_api::{MemoryLimits, Resource, Server, Warning};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{backup, enable};
use crate::{
    background::{LOCK_CHECK_INTERVAL, LONGEST_SILENCE},
    client::Client,
    error::{Error, Exit, Result},
    view::{Format, Table, words},
};

const STATUS_DEADLINE: Duration = Duration::from_secs(10);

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

impl Command {
    pub async fn execute(self, client: &Client, format: Format) -> Result<Exit> {
        let place = client.place();
        let late = |what, time: Duration| {
            Error::failed(format!("the server {place} did not {what} in {}s", time.as_secs()))
        };
        match self {
            Self::Status => {
                let answer = timeout(STATUS_DEADLINE, client.server()).await;
                let server = answer.map_err(|_| late("answer", STATUS_DEADLINE))??;
                let absent = || Error::failed(format!("no server is running {place}"));
                format.print(&server.ok_or_else(absent)?, |server| describe(server).to_string())?;
            }
            Self::Stop => {
                let stopped = timeout(LONGEST_SILENCE, stop(client)).await;
                let stopped = stopped.map_err(|_| late("stop", LONGEST_SILENCE))??;
                let words =
                    if stopped { "the server has stopped" } else { "no server was running" };
                format.print(&json!({"stopped": stopped}), |_| words.into())?;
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

/// Returns whether there was a server, once it has let go of its lock. Of a remote one, all that
/// can be known is that it has been told.
pub async fn stop(client: &Client) -> Result<bool> {
    let Some(home) = client.home() else {
        let was_running = client.stop_server().await?.is_some();
        while client.reaches_shared_server() {
            sleep(LOCK_CHECK_INTERVAL).await;
        }
        return Ok(was_running);
    };
    if !home.is_served() {
        return Ok(false);
    }
    // Keeps other commands from starting a successor before this one is seen gone. A full disk
    // may deny us that, and must not keep the server from being stopped.
    let _turn = home.lock_starting();
    let mut asked = false;
    while home.is_served() {
        if !asked {
            asked = match client.stop_server().await {
                Ok(answer) => answer.is_some(),
                Err(Error::Disconnected(_)) => false,
                Err(error) if error.is(ganger_api::ErrorKind::Unavailable) => false,
                Err(error) => return Err(error),
            };
        }
        sleep(LOCK_CHECK_INTERVAL).await;
    }
    Ok(true)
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
        let [used, total] = [used, total].map(|amount| words::amount(name, *amount));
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
