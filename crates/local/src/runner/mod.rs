//! A runner: the process that takes one attempt through its steps.

mod addresses;
mod backoff;
mod liveness;
mod mounts;
mod outputs;
mod pod_process;
mod process_set;
mod starter;
mod volumes;
mod workspace;

use std::{fs::File, io, os::fd::AsFd, process::exit};

use ganger_engine::Exit;
use ganger_linux::random;

use self::{
    addresses::{Addresses, first_label},
    mounts::Mounts,
    pod_process::PodProcess,
    process_set::{Halt, ProcessSet},
    starter::{Starter, failed},
    workspace::Workspace,
};
use crate::{
    child::{StartError, cannot_start},
    cleanup::{CleanupRecord, note_runtime},
    container::{Network, NetworkConfig, PodContainers, Runtime},
    pod::{JobResources, PodSpec, PortBlock},
    protocol::{Assignment, Channel, RunnerEvent, RunnerOrder},
    state::make_folder,
    sys::{self, Signals},
    task_log::log_line,
};

pub fn runner_main() -> ! {
    let Err(error) = serve() else { exit(0) };
    log_line(format_args!("a runner needs orders from a keeper: {error}"));
    exit(2)
}

fn serve() -> io::Result<()> {
    let signals = Signals::take_over()?;
    rustix::net::sockopt::socket_type(io::stdin())?;
    let mut keeper = Channel::new(io::stdin().as_fd().try_clone_to_owned()?.into())?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    rustix::thread::set_name(c"ganger-runner")?;
    let mut orders = loop {
        match keeper.receive() {
            (none, true) if none.is_empty() => sys::wait(&mut [keeper.interest()], None),
            (orders, _) => break orders.into_iter(),
        }
    };
    let Some(RunnerOrder::Run(assignment)) = orders.next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let mut spec: PodSpec = serde_json::from_str(&assignment.spec)?;
    spec.move_to_snapshot(&assignment.dirs, assignment.identity.job);
    let mut processes = ProcessSet::new(keeper, signals, &spec, assignment.dirs.run_dir());
    processes.take_orders(orders);
    let mut runner = Runner { assignment: &assignment, spec: &spec, processes, ports: None };
    let starter = runner.prepare().ok();
    let is_whole = starter.as_ref().is_some_and(|starter| runner.start_all(starter).is_ok());
    if let Some(starter) = starter.as_ref().filter(|_| is_whole) {
        let _ = runner.follow(starter);
    }
    let (containers, workspace) =
        starter.map(|starter| (starter.containers, starter.workspace)).unwrap_or_default();
    let meter = containers.as_ref().map(|containers| containers.meter.clone());
    let mut outcome = runner
        .processes
        .finish(spec.stop, is_whole, || containers.into_iter().for_each(PodContainers::close));
    if let Some(meter) = meter {
        runner.processes.send(&RunnerEvent::PeakMemory(meter.peak()));
        // As on the host, it may have been any process, even a sidecar that then ran again.
        if meter.has_killed() && !matches!(outcome.exit, Exit::Lost(_)) {
            outcome.exit = Exit::OutOfMemory;
            runner.processes.send(&RunnerEvent::Decided(outcome.clone()));
        }
    }
    if let Some(workspace) = workspace.filter(|_| spec.has_outputs()) {
        if let (Err(failure), Exit::Code(0)) =
            (workspace.keep_outputs(assignment.number), &outcome.exit)
        {
            outcome.exit = failure;
        }
        runner.processes.send(&RunnerEvent::Decided(outcome));
    }
    Ok(())
}

struct Runner<'a> {
    assignment: &'a Assignment,
    spec: &'a PodSpec,
    processes: ProcessSet<'a>,
    /// Held until the last process has gone.
    ports: Option<PortBlock>,
}

impl<'a> Runner<'a> {
    fn prepare(&mut self) -> Result<Starter<'a>, Halt> {
        let runtime = self.fetch_images();
        let runtime = self.processes.require(runtime)?;
        // One token serves all tries, so that the cleaner finds what any of them left.
        let scratch_id = random();
        loop {
            match self.set_up(runtime, scratch_id) {
                Ok(starter) => return Ok(starter),
                Err(StartError::Failed(exit)) => return self.processes.require(Err(exit)),
                Err(StartError::Shortage(shortage)) => self.processes.wait_out(&shortage)?,
            }
        }
    }

    /// Returns the container runtime, if the attempt needs one.
    fn fetch_images(&mut self) -> Result<Option<&'a Runtime>, Exit> {
        if !self.spec.own.contained {
            return Ok(None);
        }
        let no_runtime = || cannot_start("the job has no container runtime".into());
        let runtime = self.spec.runtime.as_ref().ok_or_else(no_runtime)?;
        let processes = self.spec.processes();
        runtime
            .fetch_images(processes, || self.processes.check_for_stop().is_err())
            .map_err(failed)?;
        Ok(Some(runtime))
    }

    fn set_up(
        &mut self,
        runtime: Option<&'a Runtime>,
        scratch_id: u64,
    ) -> Result<Starter<'a>, StartError> {
        let (Assignment { identity, keeper, dirs, .. }, spec) = (self.assignment, self.spec);
        let mut workspace = Workspace::new(spec, identity, dirs);
        workspace.iter_mut().try_for_each(Workspace::prepare)?;

        let has_mounts = spec.processes().any(|process| !process.mounts.is_empty());
        let uses_job_resources = runtime.is_some() || spec.peers.ports > 0;
        if has_mounts || uses_job_resources {
            let (runtime, has_containers) = (spec.runtime.clone(), runtime.is_some());
            let record = CleanupRecord { job: identity.job, scratch_id, runtime, has_containers };
            record.store(dirs, *keeper).map_err(about("cannot note the attempt"))?;
        }
        let network = if uses_job_resources { self.join_job_resources()? } else { None };
        let first_port = self.ports.as_ref().map(|block| block.first);
        let addresses = Addresses { spec, identity, first_port, network };
        if let Some(address) = addresses.service_address() {
            self.processes.send(&RunnerEvent::Address(address));
        }
        let mounts = Mounts::new(spec, identity, dirs, scratch_id);

        let mut containers = None;
        if let Some((runtime, network)) = runtime.zip(addresses.network.clone()) {
            note_runtime(dirs, runtime).map_err(about("cannot note the container runtime"))?;
            make_folder(&mounts.scratch).map_err(about("cannot make a scratch folder"))?;
            let network_config = NetworkConfig {
                network,
                address: addresses.own_address(),
                hostname: first_label(&addresses.own_names()[0]).into(),
                hosts: addresses.hosts(),
                published: addresses.published(),
                host: if spec.peers.uses_host { runtime.address_of_host() } else { None },
            };
            let (folder, memory) = (mounts.scratch.clone(), spec.memory);
            let containers = containers.insert(PodContainers::new(
                runtime,
                *keeper,
                identity,
                folder,
                network_config,
                memory,
            ));
            if spec.runs_several_at_once() {
                containers.open_sandbox(&spec.mains[0])?;
            }
        }
        let mut own_env = addresses.port_variables();
        own_env.extend(self.assignment.env.clone());
        Ok(Starter { addresses, mounts, own_env, containers, workspace })
    }

    /// Returns the job's network, if the attempt has a use for it.
    fn join_job_resources(&mut self) -> Result<Option<Network>, StartError> {
        let Assignment { identity, keeper, dirs, .. } = self.assignment;
        let PodSpec { peers, runtime, own, .. } = self.spec;
        let resources =
            JobResources::lock(dirs, identity.job).and_then(|it| it.join(*keeper).map(|()| it));
        let resources = resources.map_err(about("cannot join the job's other attempts"))?;
        if peers.ports > 0 {
            self.ports = Some(resources.ports(peers).map_err(about("cannot allocate ports"))?);
        }
        let network =
            runtime.as_ref().filter(|_| own.contained).map(|it| resources.network(it, peers));
        network.transpose().map_err(about("cannot make the job's network"))
    }

    fn start_all(&mut self, starter: &Starter<'a>) -> Result<(), Halt> {
        for (position, process) in self.spec.processes().enumerate() {
            self.processes.start_next(starter)?;
            if process.sidecar {
                self.processes.wait_for_last(starter, 1, |process| process.is_ready())?;
            } else if position < self.spec.init.len() {
                self.processes.wait_for_last(starter, 1, |process| process.has_ended())?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, starter: &Starter<'a>) -> Result<(), Halt> {
        let mains = self.spec.mains.len();
        let is_settled = |process: &PodProcess| process.is_ready() || process.has_ended();
        self.processes.wait_for_last(starter, mains, is_settled)?;
        if self.processes.are_last_ready(mains) {
            self.processes.become_ready();
        }
        self.processes.wait_for_last(starter, mains, |process| process.has_ended())
    }
}

fn about(what: &str) -> impl Fn(io::Error) -> StartError {
    move |error| StartError::io(what, &error)
}
