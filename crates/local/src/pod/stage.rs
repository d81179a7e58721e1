//! From a process as its job describes it to one that runs, on the host or in a container.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use ganger_core::Exit;
use ganger_spec::{Command, Env, File, Liveness, Port, Probe, Process};
use ganger_wiring::Network;

use super::{
    directory::Directory,
    member::Member,
    mounts::{ANY_USER, Mounts},
    pulse::Pulse,
    rewrite::Rewriter,
    workspace::Workspace,
};
use crate::{
    checkpoint,
    container::{Bind, Dock, Recipe, visible_devices},
    keeper::{Setting, Wiring, cannot_start, probe::NETWORK_TIMEOUT, script},
    launch::{Check, GPU_VARIABLE, MARKER_VARIABLE, Program, within},
    session::Entrance,
    start_error::StartError,
};

const CHECKPOINTS_INSIDE: &str = "/ganger/checkpoint";

pub struct Stage<'a> {
    pub directory: Directory<'a>,
    pub mounts: Mounts<'a>,
    /// The attempt's own variables, which override the job's.
    pub own_env: Env,
    /// Set if the attempt runs in containers.
    pub dock: Option<Dock<'a>>,
    pub workspace: Option<Workspace<'a>>,
}

/// A process with all replaced that can be.
struct Resolved<'a> {
    env: Env,
    run: Vec<String>,
    args: Vec<String>,
    check: Option<Check>,
    live: Option<(&'a Liveness, Check)>,
}

impl<'a> Stage<'a> {
    /// `position` differs for each process that the attempt starts, or starts again.
    pub fn start(
        &self,
        position: usize,
        process: &Process,
        live: Option<&'a Liveness>,
    ) -> Result<Member<'a>, StartError> {
        let content = |file: &File, paths: &Rewriter| {
            let on_host = file.on_host.as_ref().filter(|_| self.dock.is_none());
            let text = on_host.unwrap_or(&file.text);
            let text = if file.secret { text.clone() } else { paths.apply(text) };
            self.directory.resolver().text(&text)
        };
        let (binds, paths) =
            self.mounts.provide(position, &process.mounts, content).map_err(unmounted)?;
        match &self.dock {
            Some(dock) => self.start_container(dock, position, process, live, binds),
            None => self.start_on_host(process, live, &binds, &paths),
        }
    }

    fn start_on_host(
        &self,
        process: &Process,
        live: Option<&'a Liveness>,
        binds: &[Bind],
        paths: &Rewriter,
    ) -> Result<Member<'a>, StartError> {
        let workdir = self.workdir_on_host(process, binds, paths);
        let mut own = self.own_env.clone();
        own.insert("PWD".into(), workdir.clone());
        let Resolved { env, run, check, live, .. } = self.resolve(process, live, own, paths)?;
        let pulse = live.map(|(rule, check)| {
            Pulse::new(rule, (check, Setting::new(env.clone(), workdir.clone())))
        });
        let setting = Setting::new(env, workdir);
        let pid = setting.spawn(&Program::Exact(run), &Env::new(), Wiring::default())?;
        let entrance = Entrance { setting: setting.clone(), container: None };
        let mut member =
            Member::new(pid, None, process.sidecar, check.map(|check| (check, setting)), pulse);
        member.entrance = Some(entrance.into());
        Ok(member)
    }

    fn workdir_on_host(&self, process: &Process, binds: &[Bind], paths: &Rewriter) -> String {
        let base = &self.directory.blueprint.job_folder;
        let wanted = process.workdir.as_deref().unwrap_or_default();
        let real = within(base, Some(&paths.apply(wanted)));
        if binds.iter().any(|bind| !bind.read_only && Path::new(wanted).starts_with(&bind.at)) {
            // As a container's would be. A failure shows when the process enters it.
            let _ = fs::create_dir_all(&real);
        }
        let is_in_image = process.image.is_some() && !Path::new(&real).is_dir();
        if is_in_image { base.clone() } else { real }
    }

    fn start_container(
        &self,
        dock: &Dock<'a>,
        position: usize,
        process: &Process,
        live: Option<&'a Liveness>,
        mut binds: Vec<Bind>,
    ) -> Result<Member<'a>, StartError> {
        let mut own = self.own_env.clone();
        own.retain(|name, _| !matches!(name.as_str(), "PWD" | MARKER_VARIABLE));
        if let Some(source) = own.insert(checkpoint::VARIABLE.into(), CHECKPOINTS_INSIDE.into()) {
            // A user of an earlier attempt's container may own it by now.
            let _ = fs::set_permissions(&source, Permissions::from_mode(ANY_USER));
            let at = CHECKPOINTS_INSIDE.into();
            binds.push(Bind { source, at, read_only: false, generated: false });
        }
        let listed = own.get(GPU_VARIABLE).into_iter().flat_map(|it| it.split_terminator(','));
        let devices: Vec<_> = listed.map(String::from).collect();
        own.entry(GPU_VARIABLE.into()).and_modify(|it| *it = visible_devices(&devices));

        let Resolved { env, run, args, check, live } =
            self.resolve(process, live, own, &Rewriter::default())?;
        let limits = process.memory_limit.into_iter().chain(self.directory.blueprint.memory);
        let memory = limits.filter(|limit| limit.0 > 0).min();
        let mut process = process.clone();
        if let Some(workspace) = &self.workspace {
            process.workdir = Some(workspace.mount(&mut binds, process.workdir.as_deref()));
        }
        let recipe = Recipe { process: &process, run, args, env, binds, memory, devices };
        let (client, container) = dock.start(position, &recipe)?;
        let probe = check.map(|check| dock.probe(&container, check, NETWORK_TIMEOUT));
        let pulse = live.map(|(rule, check)| {
            Pulse::new(rule, dock.probe(&container, check, rule.timeout.into()))
        });
        let entrance = dock.entrance(&container);
        let mut member = Member::new(client, Some(container), process.sidecar, probe, pulse);
        member.entrance = Some(entrance.into());
        Ok(member)
    }

    fn resolve(
        &self,
        process: &Process,
        live: Option<&'a Liveness>,
        own: Env,
        paths: &Rewriter,
    ) -> Result<Resolved<'a>, Exit> {
        let (blueprint, resolver) = (self.directory.blueprint, self.directory.resolver());
        let mut env = blueprint.inherited.clone();
        env.extend(blueprint.job_env.iter().map(|(name, it)| (name.clone(), paths.apply(it))));
        let value = |text: &str| resolver.text(&paths.apply(text));
        env.extend(process.env.iter().map(|(name, text)| (name.clone(), value(text))));
        env.extend(own);

        let expand = |words: &[String]| -> Vec<_> {
            words.iter().map(|word| resolver.word(&paths.apply(word), &env)).collect()
        };
        let words = |command: &Command| match command {
            Command::Argv(words) => Ok(expand(words)),
            Command::Shell(text) => script(&blueprint.shell, &paths.apply(text)),
        };
        let check_of = |probe: &Probe| match probe {
            Probe::Tcp(Port::Number(port)) => Ok(Check::Tcp(*port)),
            Probe::Tcp(Port::Named(name)) => {
                let port = self.directory.port(&self.directory.identity.peer(), name);
                let unknown = || cannot_start(format!("the replica has no port `{name}`"));
                port.map(Check::Tcp).ok_or_else(unknown)
            }
            Probe::Http(url) => Ok(Check::Http(resolver.text(url))),
            Probe::Run(command) => words(command).map(|words| Check::Run(Program::Exact(words))),
        };
        let check = process.ready.as_ref().map(check_of).transpose()?;
        let live = live.map(|rule| check_of(&rule.probe).map(|check| (rule, check))).transpose()?;
        let (run, args) = (words(&process.run)?, expand(&process.args));
        Ok(Resolved { env, run, args, check, live })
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
