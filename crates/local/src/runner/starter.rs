//! From a process as its job describes it to one that runs, on the host or in a container.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use ganger_engine::{Exit, ITEMS_FOLDER};
use ganger_spec::{
    ByteBudget, Command, Env, File, Liveness, Port, Probe, Process, Shell, TooLarge, limits,
};
use ganger_task_env::{ITEMS_VARIABLE, Network, supervised};

use super::{
    addresses::Addresses,
    liveness::LivenessProbe,
    mounts::{ANY_USER, Mounts},
    pod_process::PodProcess,
    workspace::Workspace,
};
use crate::{
    child::{
        Check, ExecEnv, NETWORK_TIMEOUT, ProbeCommand, Program, SpawnOptions, StartError, StopRule,
        cannot_start, script_words, too_large,
    },
    container::{Bind, ContainerSpec, PodContainers, take_gpus},
    pod::{PodSpec, Rewriter},
    session::ExecTarget,
    state::{ItemsFolder, path_text, within},
    variables::{CHECKPOINT_VARIABLE, KEEPER_VARIABLE},
};

const CHECKPOINTS_INSIDE: &str = "/ganger/checkpoint";

/// A pod that has been set up, and can start its processes. For each it provides the mounts, and
/// replaces the references and paths in its command, variables and probes.
pub struct Starter<'a> {
    pub spec: &'a PodSpec,
    pub addresses: Addresses<'a>,
    pub mounts: Mounts<'a>,
    /// The attempt's own variables, which override the job's.
    pub own_env: Env,
    /// Set if the attempt runs in containers.
    pub containers: Option<PodContainers<'a>>,
    pub workspace: Option<Workspace<'a>>,
    /// Set if another task takes its items from this one.
    pub items: Option<ItemsFolder>,
}

/// A process in which all references and paths have been replaced.
struct Resolved<'a> {
    env: Env,
    run: Vec<String>,
    args: Vec<String>,
    check: Option<Check>,
    live: Option<(&'a Liveness, Check)>,
}

impl<'a> Starter<'a> {
    /// Starts a process. `position` differs for each one that the attempt starts, or starts again.
    pub fn start(
        &self,
        position: usize,
        process: &Process,
        live: Option<&'a Liveness>,
    ) -> Result<PodProcess<'a>, StartError> {
        let files =
            self.addresses.resolver(ByteBudget::new("the mounted files", limits::FILE_BYTES));
        let content = |file: &File, paths: &Rewriter| {
            let text = match &file.on_host {
                Some(on_host) if self.containers.is_none() => on_host,
                _ => &file.text,
            };
            if file.secret { files.text(text) } else { files.text(&paths.apply(text)?) }
        };
        let (binds, paths) =
            self.mounts.provide(position, &process.mounts, content).map_err(unmounted)?;
        match &self.containers {
            Some(containers) => self.start_container(containers, position, process, live, binds),
            None => self.start_on_host(process, live, &binds, &paths),
        }
    }

    fn start_on_host(
        &self,
        process: &Process,
        live: Option<&'a Liveness>,
        binds: &[Bind],
        paths: &Rewriter,
    ) -> Result<PodProcess<'a>, StartError> {
        let workdir = self.workdir_on_host(process, binds, paths).map_err(too_large)?;
        let mut own = self.own_env.clone();
        own.insert("PWD".into(), workdir.clone());
        if let Some(items) = &self.items {
            own.insert(ITEMS_VARIABLE.into(), path_text(&items.file()));
        }
        let Resolved { env, run, check, live, .. } = self.resolve(process, live, own, paths)?;
        let exec_env = ExecEnv::new(env, workdir);
        let command = |check| ProbeCommand { check, exec_env: exec_env.clone() };
        let readiness = check.map(command);
        let liveness = live.map(|(rule, check)| LivenessProbe::new(rule, command(check)));
        let exec_target = ExecTarget { exec_env: exec_env.clone(), container: None };
        let pid = exec_env.spawn(&Program::Exact(run), &Env::new(), SpawnOptions::default())?;
        Ok(PodProcess::new(pid, None, process.sidecar, readiness, liveness, exec_target))
    }

    fn workdir_on_host(
        &self,
        process: &Process,
        binds: &[Bind],
        paths: &Rewriter,
    ) -> Result<String, TooLarge> {
        let base = &self.spec.job_folder;
        let wanted = process.workdir.as_deref().unwrap_or_default();
        let real = within(base, Some(&paths.apply(wanted)?));
        if binds.iter().any(|bind| !bind.read_only && Path::new(wanted).starts_with(&bind.at)) {
            // A container's working folder would be made too. A failure shows when the process
            // enters it.
            let _ = fs::create_dir_all(&real);
        }
        let is_in_image = process.image.is_some() && !Path::new(&real).is_dir();
        Ok(if is_in_image { base.clone() } else { real })
    }

    fn start_container(
        &self,
        containers: &PodContainers<'a>,
        position: usize,
        process: &Process,
        live: Option<&'a Liveness>,
        mut binds: Vec<Bind>,
    ) -> Result<PodProcess<'a>, StartError> {
        let mut own = self.own_env.clone();
        own.retain(|name, _| !matches!(name.as_str(), "PWD" | KEEPER_VARIABLE));
        if let Some(source) = own.insert(CHECKPOINT_VARIABLE.into(), CHECKPOINTS_INSIDE.into()) {
            // A user of an earlier attempt's container may own it by now.
            let _ = fs::set_permissions(&source, Permissions::from_mode(ANY_USER));
            let at = CHECKPOINTS_INSIDE.into();
            binds.push(Bind { source, at, read_only: false, generated: false });
        }
        if let Some(ItemsFolder(folder)) = &self.items {
            let (source, at) = (path_text(folder), ITEMS_FOLDER.into());
            binds.push(Bind { source, at, read_only: false, generated: false });
        }
        let devices = take_gpus(&mut own, containers.runtime, process.container.privileged);

        let Resolved { env, run, args, check, live } =
            self.resolve(process, live, own, &Rewriter::default())?;
        let run = match self.spec.stop_rule() {
            StopRule::ThroughShells => supervised(run, self.spec.stop),
            StopRule::MainProcess => run,
        };
        let limits = [process.memory_limit, self.spec.memory].into_iter().flatten();
        let memory = limits.filter(|limit| limit.0 > 0).min();
        let mut process = process.clone();
        if let Some(workspace) = &self.workspace {
            process.workdir = Some(workspace.mount(&mut binds, process.workdir.as_deref()));
        }
        let container_spec =
            ContainerSpec { process: &process, run, args, env, binds, memory, devices };
        let (client, container) = containers.start(position, &container_spec)?;
        let readiness = check.map(|check| containers.probe(&container, check, NETWORK_TIMEOUT));
        let liveness = live.map(|(rule, check)| {
            LivenessProbe::new(rule, containers.probe(&container, check, rule.timeout.into()))
        });
        let exec_target = containers.exec_target(&container);
        Ok(PodProcess::new(
            client,
            Some(container),
            process.sidecar,
            readiness,
            liveness,
            exec_target,
        ))
    }

    fn resolve(
        &self,
        process: &Process,
        live: Option<&'a Liveness>,
        own: Env,
        paths: &Rewriter,
    ) -> Result<Resolved<'a>, Exit> {
        let mut env = self.spec.inherited.clone();
        env.extend(self.job_variables(process, paths).map_err(too_large)?);
        env.extend(own);

        let check_of = |probe| self.check(probe, &env, paths);
        let check = process.ready.as_ref().map(check_of).transpose()?;
        let live = match live {
            Some(rule) => Some((rule, self.check(&rule.probe, &env, paths)?)),
            None => None,
        };
        let run = self.command(&process.run, &env, paths)?;
        let args = self.words(&process.args, &env, paths).map_err(too_large)?;
        Ok(Resolved { env, run, args, check, live })
    }

    /// The `env` of the job, and over it that of the process, in which references are replaced.
    fn job_variables(&self, process: &Process, paths: &Rewriter) -> Result<Env, TooLarge> {
        let resolver = self.addresses.resolver(ByteBudget::for_exec());
        let mut env = Env::new();
        for (name, value) in &process.env {
            env.insert(name.clone(), resolver.variable(name, &paths.apply(value)?)?);
        }
        for (name, value) in &self.spec.job_env {
            if !env.contains_key(name) {
                let value = paths.apply(value)?;
                resolver.room.take_variable(name, &value)?;
                env.insert(name.clone(), value);
            }
        }
        Ok(env)
    }

    fn command(&self, command: &Command, env: &Env, paths: &Rewriter) -> Result<Vec<String>, Exit> {
        match command {
            Command::Argv(words) => self.words(words, env, paths).map_err(too_large),
            Command::Shell(text) => {
                let spec = self.spec;
                let shell = Shell::from(spec.shell.as_deref());
                let text = paths.apply(text).map_err(too_large)?;
                let text = shell.ending_at(spec.stop.signal, &text);
                if self.containers.is_some() {
                    return Ok(shell.words(&text));
                }
                let search_path = env.get("PATH").map_or("", String::as_str);
                Ok(script_words(shell, &text, search_path, &spec.job_folder))
            }
        }
    }

    fn words(
        &self,
        words: &[String],
        env: &Env,
        paths: &Rewriter,
    ) -> Result<Vec<String>, TooLarge> {
        let resolver = self.addresses.resolver(ByteBudget::for_exec());
        let mut expanded = Vec::new();
        for word in words {
            expanded.extend(resolver.words(&[paths.apply(word)?], env)?);
        }
        Ok(expanded)
    }

    fn check(&self, probe: &Probe, env: &Env, paths: &Rewriter) -> Result<Check, Exit> {
        match probe {
            Probe::Tcp(Port::Number(port)) => Ok(Check::Tcp(*port)),
            Probe::Tcp(Port::Named(name)) => {
                let port = self.addresses.port(&self.addresses.identity.peer(), name);
                let unknown = || cannot_start(format!("the replica has no port `{name}`"));
                port.map(Check::Tcp).ok_or_else(unknown)
            }
            Probe::Http(url) => {
                let room =
                    ByteBudget::new("the references in a probe's URL", limits::ARGUMENT_BYTES);
                self.addresses.resolver(room).text(url).map(Check::Http).map_err(too_large)
            }
            Probe::Run(command) => {
                Ok(Check::Run(Program::Exact(self.command(command, env, paths)?)))
            }
        }
    }
}

pub fn failed(error: io::Error) -> Exit {
    cannot_start(error.to_string())
}

fn unmounted(error: io::Error) -> StartError {
    match StartError::io("cannot provide its mounts", &error) {
        StartError::Failed(_) => failed(error).into(),
        shortage => shortage,
    }
}
