//! `ganger doctor`: what the server that commands use can do, and what is lost without each thing.

use ganger_api::{EngineKind, MemoryLimits, Server, Supervision};
use ganger_client::Client;
use ganger_kube::Cluster;
use serde::Serialize;
use tokio::runtime::Runtime;

use crate::{
    background,
    commands::{Context, Execute, runtime},
    error::{Error, Exit, Result},
    output::Table,
    server_options::on_demand_capacity,
    systemd::reboot_advice,
    view::words,
};

#[derive(clap::Args)]
pub struct Args {}

/// One thing that a server may have, or lack.
#[derive(Serialize)]
struct Finding {
    name: &'static str,
    available: bool,
    found: String,
    /// What is lost without it. `None` if it is available.
    lost: Option<&'static str>,
}

/// What was found, whether or not it is what was looked for.
type Found = Result<String, String>;

impl Finding {
    fn new(name: &'static str, found: Found, lost: &'static str) -> Self {
        let available = found.is_ok();
        let (Ok(found) | Err(found)) = found;
        Self { name, available, found, lost: (!available).then_some(lost) }
    }
}

/// The server that commands go to.
enum Subject {
    Running(Box<Server>),
    /// None runs, and the next command starts one.
    OnDemand(ganger_local::Survey),
    /// None runs, and no command would start one. This says why.
    Absent(String),
}

impl Execute for Args {
    /// All but a server is optional, so only that decides the exit status.
    fn execute(self, context: Context) -> Result<Exit> {
        let format = context.format;
        let runtime = runtime()?;
        let client = context.into_client()?;
        let subject = runtime
            .block_on(Subject::find(&client))
            .unwrap_or_else(|error| Subject::Absent(error.to_string().lines().take(2).collect()));
        let findings = findings(&subject, &client, &runtime);
        format.print(&findings, |findings| table(findings).to_string())?;
        let [server, ..] = findings;
        Ok(if server.available { Exit::SUCCESS } else { Exit::UNAVAILABLE })
    }
}

fn findings(subject: &Subject, client: &Client, runtime: &Runtime) -> [Finding; 7] {
    [
        Finding::new("server", subject.server(client), "No job can be submitted."),
        Finding::new(
            "memory_limits",
            subject.memory_limits(),
            "`memory` only reserves: a task may use more, and starve the others.",
        ),
        Finding::new(
            "cgroup_kill",
            subject.cgroup_kill(),
            "Tasks are still tracked by descent, but a process that becomes another user, as under sudo, cannot be killed.",
        ),
        Finding::new(
            "gpus",
            subject.gpus(),
            "Jobs that ask for `gpu` cannot start, unless `serve --gpus N` declares some.",
        ),
        Finding::new(
            "containers",
            subject.containers(client),
            "Jobs with an `image` are refused. `--on-host` runs their commands as plain processes.",
        ),
        Finding::new(
            "kubernetes",
            subject.kubernetes(runtime),
            "`serve --engine kubernetes` cannot run jobs. Jobs on this machine do not need it.",
        ),
        Finding::new(
            "reboot",
            subject.reboot(client),
            "After a reboot, services and schedules wait until a server is started.",
        ),
    ]
}

fn table(findings: &[Finding]) -> Table {
    let mut table = Table::default();
    for Finding { name, available, found, lost } in findings {
        table.row([name.replace('_', " ").as_str(), if *available { "yes" } else { "no" }, found]);
        if let Some(lost) = lost {
            table.row(["", "", lost]);
        }
    }
    table
}

const NO_SERVER: &str = "there is no server to ask";
const LEFT_TO_CLUSTER: &str = "the cluster sees to it";

impl Subject {
    async fn find(client: &Client) -> Result<Self> {
        if let Some(server) = client.server().await? {
            return Ok(Self::Running(server.into()));
        }
        let Some(home) = client.home() else {
            return Err(Error::failed(format!("none runs {}", client.place())));
        };
        background::check_starts_on_demand(home)?;
        Ok(Self::OnDemand(ganger_local::survey(on_demand_capacity(home)?.gpus)))
    }

    fn running(&self) -> Option<&Server> {
        if let Self::Running(server) = self { Some(server) } else { None }
    }

    fn runs_tasks_elsewhere(&self) -> bool {
        self.running().is_some_and(|server| server.engine != EngineKind::Local)
    }

    fn supervision(&self) -> Result<&Supervision, String> {
        match self {
            Self::Running(server) => {
                server.supervision.as_ref().ok_or("the server does not say; restart it".into())
            }
            Self::OnDemand(survey) => Ok(&survey.supervision),
            Self::Absent(_) => Err(NO_SERVER.into()),
        }
    }

    fn server(&self, client: &Client) -> Found {
        match self {
            Self::Running(server) => match &server.refusing {
                Some(cause) => Err(cause.clone()),
                None => {
                    let mut found = format!("version {} runs {}", server.version, client.place());
                    if let Some(latest) = server.warnings.last() {
                        found += &format!("; {}, {}", words::age(latest.at), latest.message);
                    }
                    Ok(found)
                }
            },
            Self::OnDemand(_) => Ok(format!("one starts when it is needed, {}", client.place())),
            Self::Absent(cause) => Err(cause.clone()),
        }
    }

    fn memory_limits(&self) -> Found {
        if self.runs_tasks_elsewhere() {
            return Ok(LEFT_TO_CLUSTER.into());
        }
        Ok(match self.supervision()?.memory_limits {
            MemoryLimits::Cgroup => "a cgroup limits each task".into(),
            MemoryLimits::Measured => "each task is measured, as no cgroup is delegated".into(),
        })
    }

    fn cgroup_kill(&self) -> Found {
        if self.runs_tasks_elsewhere() {
            Ok(LEFT_TO_CLUSTER.into())
        } else if self.supervision()?.holds_trees {
            Ok("a version 2 cgroup holds each attempt".into())
        } else {
            Err("no version 2 cgroup is delegated to the server".into())
        }
    }

    fn gpus(&self) -> Found {
        match self {
            Self::Running(server) => {
                let gpus = server.resources.iter().find(|resource| resource.name == "gpu");
                match gpus {
                    Some(gpus) if gpus.total > 0.0 => Ok(format!("the server has {}", gpus.total)),
                    _ => Err("the server has none".into()),
                }
            }
            Self::OnDemand(survey) if survey.gpus.is_empty() => {
                Err("NVIDIA's driver reports none".into())
            }
            Self::OnDemand(survey) => Ok(survey.gpus.join(", ")),
            Self::Absent(_) => Err(NO_SERVER.into()),
        }
    }

    /// A job's runtime is found in its submitter's environment, which is ours.
    fn containers(&self, client: &Client) -> Found {
        if self.runs_tasks_elsewhere() {
            Ok(LEFT_TO_CLUSTER.into())
        } else if !client.is_on_this_machine() {
            Err("not known from here; run `ganger doctor` on the server's machine".into())
        } else {
            ganger_local::find_runtime(&Default::default(), None)
        }
    }

    fn kubernetes(&self, runtime: &Runtime) -> Found {
        if let Some(namespace) = self.running().and_then(|server| server.namespace.as_ref()) {
            return Ok(format!("the server runs jobs in the namespace {namespace}"));
        }
        match Cluster::find(ganger_kube::Options::default()) {
            Ok(cluster) => runtime.block_on(cluster.check_access()),
            Err(_) => Err("no usable kubeconfig, and this is no pod".into()),
        }
    }

    fn reboot(&self, client: &Client) -> Found {
        match reboot_advice(client, self.running()) {
            Some(advice) => Err(advice.into()),
            None if client.runs_tasks_here() => Ok("the server starts with the machine".into()),
            None => Ok("jobs do not run on this machine".into()),
        }
    }
}
