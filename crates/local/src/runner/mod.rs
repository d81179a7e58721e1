//! A runner: the process that takes one pod through its init steps and main processes.
//!
//! The keeper starts it, from our own program, as the attempt's main process and with the task's
//! rights. It records what it sets up, and when all of the attempt's processes are gone, however
//! they went, a cleaner undoes that.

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

use ganger_archive::Source;
use ganger_engine::Exit;
use ganger_linux::random;

use self::{
    addresses::{Addresses, first_label},
    mounts::Mounts,
    pod_process::PodProcess,
    process_set::{Halt, ProcessSet, Started},
    starter::{Starter, failed},
    workspace::Workspace,
};
use crate::{
    child::{StartError, cannot_start},
    cleanup::{CleanupRecord, note_runtime},
    container::{Network, NetworkConfig, PodContainers, Runtime},
    pod::{JobResources, PodSpec, PortBlock},
    protocol::{Assignment, Channel, Received, RunnerEvent, RunnerOrder},
    state::{ItemsFolder, make_folder},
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
        let Received { messages, is_open } = keeper.receive();
        if !messages.is_empty() || !is_open {
            break messages.into_iter();
        }
        sys::wait(&mut [keeper.interest()], None);
    };
    let Some(RunnerOrder::Run(assignment)) = orders.next() else {
        return Err(io::ErrorKind::UnexpectedEof.into());
    };
    let mut spec: PodSpec = serde_json::from_str(&assignment.spec)?;
    spec.move_to_snapshot(&assignment.dirs, assignment.identity.job);
    let mut processes = ProcessSet::new(keeper, signals, &spec, assignment.dirs.run_dir());
    processes.take_orders(orders);
    Runner { assignment: &assignment, spec: &spec, processes, ports: None }.run();
    Ok(())
}

/// Takes one pod from its setup to its outputs. However far it gets, it tells the keeper an
/// outcome, and stops what it has started.
struct Runner<'a> {
    assignment: &'a Assignment,
    spec: &'a PodSpec,
    processes: ProcessSet<'a>,
    /// Held until the last process has gone.
    ports: Option<PortBlock>,
}

impl<'a> Runner<'a> {
    fn run(mut self) {
        let Ok(starter) = self.prepare() else {
            self.processes.finish(Started::NotAll, || {});
            return;
        };
        let started = match self.start_all(&starter) {
            Ok(()) => {
                // However the wait ends, the same follows.
                let _ = self.follow(&starter);
                Started::All
            }
            Err(Halt) => Started::NotAll,
        };
        let Starter { containers, workspace, items, .. } = starter;
        let meter = containers.as_ref().map(|containers| containers.meter.clone());
        let mut outcome = self.processes.finish(started, || {
            if let Some(containers) = containers {
                containers.close();
            }
        });
        if let Some(meter) = meter {
            self.processes.send(&RunnerEvent::PeakMemory(meter.peak()));
            // As on the host, the kill may have hit any process, even a sidecar that then ran
            // again.
            if meter.has_killed() && !matches!(outcome.exit, Exit::Lost(_)) {
                outcome.exit = Exit::OutOfMemory;
                self.processes.send(&RunnerEvent::Decided(outcome.clone()));
            }
        }
        if let Some(items) = items
            && outcome.exit == Exit::Code(0)
            && let Err(error) = items.sync()
        {
            outcome.exit = Exit::BadItems(format!("the file cannot be kept: {error}"));
        }
        if let Some(workspace) = workspace
            && self.spec.has_outputs()
            && let Err(failure) = workspace.keep_outputs(self.assignment.number)
            && outcome.exit == Exit::Code(0)
        {
            outcome.exit = failure;
        }
        if self.spec.has_outputs() || self.spec.writes_items {
            self.processes.send(&RunnerEvent::Decided(outcome));
        }
    }

    /// Gets the images and sets the pod up, waiting out any shortage.
    fn prepare(&mut self) -> Result<Starter<'a>, Halt> {
        let runtime = self.fetch_images();
        let runtime = self.processes.require(runtime)?;
        // One id serves all tries, so that the cleaner finds what any of them left.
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
        let Assignment { identity, keeper, dirs, .. } = self.assignment;
        let spec = self.spec;
        let mut workspace = Workspace::new(spec, identity, dirs);
        if let Some(workspace) = &mut workspace {
            workspace.prepare()?;
        }

        let has_mounts = spec.processes().any(|process| !process.mounts.is_empty());
        let uses_job_resources = runtime.is_some() || spec.peers.ports > 0;
        if has_mounts || uses_job_resources {
            let record = CleanupRecord {
                job: identity.job,
                scratch_id,
                runtime: spec.runtime.clone(),
                has_containers: runtime.is_some(),
            };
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
            let scratch = mounts.scratch.clone();
            let containers = containers.insert(PodContainers::new(
                runtime,
                *keeper,
                identity,
                scratch,
                network_config,
                spec.memory,
            ));
            if spec.runs_several_at_once() {
                containers.open_sandbox(&spec.mains[0])?;
            }
        }
        let mut own_env = addresses.port_variables();
        own_env.extend(self.assignment.env.clone());
        let items = self.make_items_folder().map_err(about("cannot make the file for items"))?;
        Ok(Starter { spec, addresses, mounts, own_env, containers, workspace, items })
    }

    /// Returns `None` if no task takes its items from this one.
    fn make_items_folder(&self) -> io::Result<Option<ItemsFolder>> {
        if !self.spec.writes_items {
            return Ok(None);
        }
        let Assignment { identity, number, dirs, .. } = self.assignment;
        let source = Source { task: self.spec.task, index: identity.index, attempt: *number };
        let items = ItemsFolder::of(dirs, identity.job, source);
        items.make()?;
        if self.spec.own.contained {
            items.open_to_any_user()?;
        }
        Ok(Some(items))
    }

    /// Returns the job's network, if the attempt has a use for it.
    fn join_job_resources(&mut self) -> Result<Option<Network>, StartError> {
        let Assignment { identity, keeper, dirs, .. } = self.assignment;
        let PodSpec { peers, runtime, own, .. } = self.spec;
        let cannot_join = about("cannot join the job's other attempts");
        let resources = JobResources::lock(dirs, identity.job).map_err(&cannot_join)?;
        resources.join(*keeper).map_err(&cannot_join)?;
        if peers.ports > 0 {
            self.ports = Some(resources.ports(peers).map_err(about("cannot allocate ports"))?);
        }
        match runtime {
            Some(runtime) if own.contained => resources
                .network(runtime, peers)
                .map(Some)
                .map_err(about("cannot make the job's network")),
            _ => Ok(None),
        }
    }

    /// Starts each process once the init step before it has ended, or is ready if that is a
    /// sidecar.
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

    /// Waits for the main processes to be ready, and then to end.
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
