//! A runner: the process that takes one attempt through its steps.

use std::{fs::File, io, os::fd::AsFd, process::exit};

use ganger_engine::Exit;
use ganger_linux::random;

use super::{
    Assignment, Blueprint, Directive, News,
    cleanup::Record,
    crew::{Crew, Halt},
    directory::{Directory, first_label},
    member::Member,
    mounts::Mounts,
    places::make_folder,
    ports::Block,
    say,
    site::Site,
    stage::{Stage, failed},
    workspace::Workspace,
};
use crate::{
    container::{Berth, Dock, Network, Runtime},
    keeper::cannot_start,
    protocol::Channel,
    start_error::StartError,
    sys::{self, Signals},
};

/// The first argument that makes the program a runner.
pub const RUNNER_ARG: &str = "__run";

pub fn runner_main() -> ! {
    let Err(error) = serve() else { exit(0) };
    say(format_args!("a runner needs orders from a keeper: {error}"));
    exit(2)
}

fn serve() -> io::Result<()> {
    let signals = Signals::take_over()?;
    rustix::net::sockopt::socket_type(io::stdin())?;
    let mut keeper = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into())?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"ganger-runner")?;
    let mut directives = loop {
        match keeper.receive() {
            (none, true) if none.is_empty() => sys::wait(&mut [keeper.interest()], None),
            (directives, _) => break directives.into_iter(),
        }
    };
    let Some(Directive::Run(assignment)) = directives.next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let mut blueprint: Blueprint = serde_json::from_str(&assignment.blueprint)?;
    blueprint.move_to_snapshot(&assignment.places, assignment.identity.job);
    let mut crew = Crew::new(keeper, signals, &blueprint, assignment.places.run_dir());
    crew.obey(directives);
    let mut runner = Runner { assignment: &assignment, blueprint: &blueprint, crew, ports: None };
    let stage = runner.prepare().ok();
    let is_whole = stage.as_ref().is_some_and(|stage| runner.start_all(stage).is_ok());
    if let Some(stage) = stage.as_ref().filter(|_| is_whole) {
        let _ = runner.follow(stage);
    }
    let (dock, workspace) = stage.map(|stage| (stage.dock, stage.workspace)).unwrap_or_default();
    let meter = dock.as_ref().map(|dock| dock.meter.clone());
    let mut outcome =
        runner.crew.finish(blueprint.stop, is_whole, || dock.into_iter().for_each(Dock::close));
    if let Some(meter) = meter {
        runner.crew.tell(&News::PeakMemory(meter.peak()));
        // As on the host, it may have been any process, even a sidecar that then ran again.
        if meter.has_killed() && !matches!(outcome.exit, Exit::Lost(_)) {
            outcome.exit = Exit::OutOfMemory;
            runner.crew.tell(&News::Decided(outcome.clone()));
        }
    }
    if let Some(workspace) = workspace.filter(|_| blueprint.has_outputs()) {
        if let (Err(failure), Exit::Code(0)) =
            (workspace.keep_outputs(assignment.number), &outcome.exit)
        {
            outcome.exit = failure;
        }
        runner.crew.tell(&News::Decided(outcome));
    }
    Ok(())
}

struct Runner<'a> {
    assignment: &'a Assignment,
    blueprint: &'a Blueprint,
    crew: Crew<'a>,
    /// Held until the last process has gone.
    ports: Option<Block>,
}

impl<'a> Runner<'a> {
    fn prepare(&mut self) -> Result<Stage<'a>, Halt> {
        let runtime = self.fetch_images();
        let runtime = self.crew.require(runtime)?;
        // One token serves all tries, so that the cleaner finds what any of them left.
        let token = random();
        loop {
            match self.set_up(runtime, token) {
                Ok(stage) => return Ok(stage),
                Err(StartError::Failed(exit)) => return self.crew.require(Err(exit)),
                Err(StartError::Shortage(shortage)) => self.crew.wait_out(&shortage)?,
            }
        }
    }

    /// Returns the container runtime, if the attempt needs one.
    fn fetch_images(&mut self) -> Result<Option<&'a Runtime>, Exit> {
        if !self.blueprint.own.contained {
            return Ok(None);
        }
        let no_runtime = || cannot_start("the job has no container runtime".into());
        let runtime = self.blueprint.runtime.as_ref().ok_or_else(no_runtime)?;
        let processes = self.blueprint.processes();
        runtime.fetch_images(processes, || self.crew.go_on().is_err()).map_err(failed)?;
        Ok(Some(runtime))
    }

    fn set_up(
        &mut self,
        runtime: Option<&'a Runtime>,
        token: u64,
    ) -> Result<Stage<'a>, StartError> {
        let (Assignment { identity, keeper, places, .. }, blueprint) =
            (self.assignment, self.blueprint);
        let mut workspace = Workspace::new(blueprint, identity, places);
        workspace.iter_mut().try_for_each(Workspace::prepare)?;

        let has_mounts = blueprint.processes().any(|process| !process.mounts.is_empty());
        let has_site = runtime.is_some() || blueprint.roster.ports > 0;
        if has_mounts || has_site {
            let (runtime, has_containers) = (blueprint.runtime.clone(), runtime.is_some());
            let record = Record { job: identity.job, token, runtime, has_containers };
            record.store(places, *keeper).map_err(about("cannot note the attempt"))?;
        }
        let network = if has_site { self.join_site()? } else { None };
        let first_port = self.ports.as_ref().map(|block| block.first);
        let directory = Directory { blueprint, identity, first_port, network };
        if let Some(address) = directory.service_address() {
            self.crew.tell(&News::Address(address));
        }
        let mounts = Mounts::new(blueprint, identity, places, token);

        let mut dock = None;
        if let Some((runtime, network)) = runtime.zip(directory.network.clone()) {
            places.note_runtime(runtime).map_err(about("cannot note the container runtime"))?;
            make_folder(&mounts.scratch).map_err(about("cannot make a scratch folder"))?;
            let berth = Berth {
                network,
                address: directory.own_address(),
                hostname: first_label(&directory.own_names()[0]).into(),
                hosts: directory.hosts(),
                published: directory.published(),
                host: if blueprint.roster.uses_host { runtime.address_of_host() } else { None },
            };
            let (folder, memory) = (mounts.scratch.clone(), blueprint.memory);
            let dock = dock.insert(Dock::new(runtime, *keeper, identity, folder, berth, memory));
            if blueprint.has_company() {
                dock.open_sandbox(&blueprint.mains[0])?;
            }
        }
        let mut own_env = directory.port_variables();
        own_env.extend(self.assignment.env.clone());
        Ok(Stage { directory, mounts, own_env, dock, workspace })
    }

    /// Returns the job's network, if the attempt has a use for it.
    fn join_site(&mut self) -> Result<Option<Network>, StartError> {
        let Assignment { identity, keeper, places, .. } = self.assignment;
        let Blueprint { roster, runtime, own, .. } = self.blueprint;
        let site = Site::lock(places, identity.job).and_then(|it| it.join(*keeper).map(|()| it));
        let site = site.map_err(about("cannot join the job's other attempts"))?;
        if roster.ports > 0 {
            self.ports = Some(site.ports(roster).map_err(about("cannot allocate ports"))?);
        }
        let network = runtime.as_ref().filter(|_| own.contained).map(|it| site.network(it, roster));
        network.transpose().map_err(about("cannot make the job's network"))
    }

    fn start_all(&mut self, stage: &Stage<'a>) -> Result<(), Halt> {
        for (position, process) in self.blueprint.processes().enumerate() {
            self.crew.start_next(stage)?;
            if process.sidecar {
                self.crew.wait_for_last(stage, 1, |member| member.is_ready())?;
            } else if position < self.blueprint.init.len() {
                self.crew.wait_for_last(stage, 1, |member| member.has_ended())?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, stage: &Stage<'a>) -> Result<(), Halt> {
        let mains = self.blueprint.mains.len();
        let is_settled = |member: &Member| member.is_ready() || member.has_ended();
        self.crew.wait_for_last(stage, mains, is_settled)?;
        if self.crew.are_last_ready(mains) {
            self.crew.become_ready();
        }
        self.crew.wait_for_last(stage, mains, |member| member.has_ended())
    }
}

fn about(what: &str) -> impl Fn(io::Error) -> StartError {
    move |error| StartError::io(what, &error)
}
