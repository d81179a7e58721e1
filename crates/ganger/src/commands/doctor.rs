//! `ganger doctor`: what this machine offers, and what is lost without each thing.

use ganger_kube::Cluster;
use serde::Serialize;

use crate::{
    client::{self, Client, RemoteOptions},
    error::{Error, Exit, Result},
    view::{Format, Table},
};

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    available: bool,
    found: String,
    /// `None` if it is available.
    lost: Option<&'static str>,
}

fn finding(name: &'static str, found: Result<String, String>, lost: &'static str) -> Finding {
    let available = found.is_ok();
    let (Ok(found) | Err(found)) = found;
    Finding { name, available, found, lost: (!available).then_some(lost) }
}

fn either(holds: bool, yes: &str, no: &str) -> Result<String, String> {
    if holds { Ok(yes.into()) } else { Err(no.into()) }
}

async fn server(remote: RemoteOptions) -> Result<String> {
    let client = Client::new(remote)?;
    let place = client.place();
    match client.server().await? {
        Some(server) => match server.refusing {
            Some(cause) => Err(Error::failed(cause)),
            None => Ok(format!("version {} runs {place}", server.version)),
        },
        None => {
            let home = client.home().ok_or_else(|| Error::failed(format!("none runs {place}")))?;
            let last = ganger_server::Setup::recall(home).map_err(Error::failed)?;
            last.check_starts_on_demand(home).map_err(Error::failed)?;
            super::serve::configured_options(home)?;
            Ok(format!("one starts when it is needed, {place}"))
        }
    }
}

/// All but a server is optional, so only that decides the exit status.
pub fn doctor(remote: RemoteOptions, format: Format) -> Result<Exit> {
    let (machine, runtime) = (ganger_local::survey(), client::runtime()?);
    let cluster = Cluster::find(<_>::default());
    let cluster = cluster.map_err(|_| "no usable kubeconfig, and this is no pod".to_owned());
    let findings = [
        finding(
            "server",
            runtime.block_on(server(remote)).map_err(|it| it.to_string().lines().take(2).collect()),
            "No job can be submitted.",
        ),
        finding(
            "memory_limits",
            either(
                machine.limits_memory,
                "a cgroup can limit memory",
                "no memory cgroup is delegated to this process",
            ),
            "`memory` only reserves: a task may use more, and starve the others. Under systemd, run the server with Delegate=yes.",
        ),
        finding(
            "cgroup_kill",
            either(
                machine.holds_trees,
                "a version 2 cgroup can hold each attempt",
                "no version 2 cgroup is delegated to this process",
            ),
            "Tasks are still tracked by descent, but a process that becomes another user, as under sudo, cannot be killed.",
        ),
        finding(
            "gpus",
            either(
                !machine.gpus.is_empty(),
                &machine.gpus.join(", "),
                "NVIDIA's driver reports none",
            ),
            "Jobs that ask for `gpu` cannot start, unless `serve --gpus N` declares some.",
        ),
        finding(
            "containers",
            ganger_local::find_runtime(&<_>::default(), None),
            "Jobs with an `image` are refused. `--on-host` runs their commands as plain processes.",
        ),
        finding(
            "kubernetes",
            cluster.and_then(|cluster| runtime.block_on(cluster.check_access())),
            "`serve --engine kubernetes` cannot run jobs. Jobs on this machine do not need it.",
        ),
    ];
    format.print(&findings, |findings| {
        let mut table = Table::default();
        for Finding { name, available, found, lost } in findings {
            table.row([
                name.replace('_', " ").as_str(),
                if *available { "yes" } else { "no" },
                found,
            ]);
            lost.iter().for_each(|lost| table.row(["", "", lost]));
        }
        table.to_string()
    })?;
    Ok(if findings[0].available { Exit::SUCCESS } else { Exit::UNAVAILABLE })
}
