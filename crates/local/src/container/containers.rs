//! Creating and starting the containers of one attempt.

use std::{fs, io, path::PathBuf, time::Duration};

use ganger_engine::Exit;
use ganger_spec::{Bytes, Process};
use ganger_task_env::Identity;
use rustix::process::Pid;

use super::{
    arguments::{ContainerSpec, NetworkConfig, Variables, field, shared_memory_option},
    meter::MemoryMeter,
    owners::Owners,
    probe,
    removal::{label, remove},
    running::Container,
    runtime::{Runtime, mentions},
};
use crate::{
    child::{Check, ExecEnv, ProbeCommand, Program, StartError, cannot_start},
    keeper_id::KeeperId,
    node,
    session::{ContainerRef, ExecTarget},
    state::path_text,
    task_log::log_line,
};

/// Makes the containers of one attempt. All of them carry the keeper's [`label`], so that they can
/// be removed whoever dies, and they share one place on the job's network.
pub struct PodContainers<'a> {
    pub runtime: &'a Runtime,
    /// The words that each container is created with.
    common: Vec<String>,
    /// What the containers' names begin with.
    name: String,
    scratch: PathBuf,
    network_config: NetworkConfig,
    /// The size of `/dev/shm`.
    shared_memory: Bytes,
    pub meter: MemoryMeter,
    /// A container that only holds the namespaces which the others share.
    sandbox: Option<String>,
}

impl<'a> PodContainers<'a> {
    pub fn new(
        runtime: &'a Runtime,
        keeper: KeeperId,
        identity: &Identity,
        scratch: PathBuf,
        network_config: NetworkConfig,
        memory: Option<Bytes>,
    ) -> Self {
        // Output goes to the job's log. Relabelling for SELinux would change the user's folders.
        let fixed = ["create", "--pull=never", "--log-driver=none", "--security-opt=label=disable"];
        let mut common: Vec<String> = fixed.map(String::from).into();
        common.push(format!("--label={}", label(keeper)));
        common.push(format!("--label=ganger.job={}", identity.job));
        if runtime.is_podman() {
            common.push("--http-proxy=false".into());
        }
        let task = identity.task.as_str().replace(|c: char| !c.is_ascii(), "_");
        let name = format!("ganger-{}-{task}-{}-{keeper}", identity.job, identity.index);
        // Without a limit, the size is what Linux gives the machine's own.
        let unlimited = || Bytes(node::memory().0 / 2);
        let shared_memory = memory.filter(|limit| limit.0 > 0).unwrap_or_else(unlimited);
        Self {
            runtime,
            common,
            name,
            scratch,
            network_config,
            shared_memory,
            meter: MemoryMeter::default(),
            sandbox: None,
        }
    }

    /// Starts the sandbox. It borrows the image of one of the attempt's processes, so there is
    /// nothing to fetch.
    pub fn open_sandbox(&mut self, of: &Process) -> Result<(), Exit> {
        let words = |has_init: bool| {
            let (program, argument) = if has_init && self.runtime.is_podman() {
                ("/run/podman-init", "-P")
            } else {
                ("sleep", "2147483647")
            };
            let mut words = self.network_config.options(self.runtime);
            words.push(shared_memory_option(self.shared_memory));
            words.extend(["--ipc=shareable".into(), format!("--entrypoint={program}")]);
            words.extend(of.image.iter().cloned().chain([argument.into()]));
            words
        };
        let opened = self.create("sandbox", &Variables::default(), words).and_then(|id| {
            let mut start = self.runtime.command(&["start", &id]);
            start.current_dir(&self.scratch);
            self.runtime.run_with_timeout(start).map(|_| id)
        });
        let failed = |error| cannot_start(format!("cannot start the sandbox container: {error}"));
        self.sandbox = Some(opened.map_err(failed)?);
        Ok(())
    }

    /// Returns once the container runs or has ended, with the client that is attached to it.
    pub fn start(
        &self,
        position: usize,
        container_spec: &ContainerSpec,
    ) -> Result<(Pid, Container<'a>), StartError> {
        let start = || {
            let folder = self.scratch.join(format!("container-{position}"));
            fs::create_dir(&folder)?;
            let variables = Variables::of(&container_spec.env);
            let owners = Owners::of(&container_spec.binds);
            let mut words = match &self.sandbox {
                Some(sandbox) => self.network_config.options_beside(sandbox, self.runtime),
                None => self.network_config.options(self.runtime),
            };
            if self.sandbox.is_none()
                && !container_spec.binds.iter().any(|bind| bind.at == "/dev/shm")
            {
                words.push(shared_memory_option(self.shared_memory));
            }
            words.extend(container_spec.words(self.runtime, &owners.users));
            let launch = |words: &[String]| {
                let id = self.create(&position.to_string(), &variables, |_| words.to_vec())?;
                if !self.runtime.is_podman()
                    && let Err(error) = owners.apply(self.runtime, &id, &self.scratch)
                {
                    log_line(format_args!(
                        "cannot give the mounted files to their owners: {error}"
                    ));
                }
                Container::start(
                    self.runtime,
                    id,
                    folder.clone(),
                    container_spec,
                    self.meter.clone(),
                )
            };
            let (client, container) = launch(&words)?;
            let workdir = match container_spec.workdir() {
                Some(workdir) if container.lacks_workdir() => workdir,
                _ => return Ok((client, container)),
            };
            // Docker and Kubernetes make a missing working folder. Podman makes only volumes.
            remove(self.runtime, [container.id.as_str()])?;
            words.insert(0, format!("--mount=type=volume,{}", field("target", &workdir)));
            launch(&words)
        };
        start().map_err(|error| StartError::io("cannot make its container", &error))
    }

    /// A probe that is tried from the host, and has the effect of `check` inside the container.
    pub fn probe(&self, container: &Container, check: Check, timeout: Duration) -> ProbeCommand {
        let words = match check {
            Check::Run(Program::Exact(words) | Program::Words(words)) => {
                [vec![self.runtime.path.clone(), "exec".into(), container.id.clone()], words]
                    .concat()
            }
            check => probe::words(container, &self.network_config, &check, timeout),
        };
        ProbeCommand { check: Check::Run(Program::Exact(words)), exec_env: self.client_exec_env() }
    }

    /// How to start another process in `container`.
    pub fn exec_target(&self, container: &Container) -> ExecTarget {
        let container =
            ContainerRef { runtime: self.runtime.path.clone(), id: container.id.clone() };
        ExecTarget { exec_env: self.client_exec_env(), container: Some(container) }
    }

    fn client_exec_env(&self) -> ExecEnv {
        ExecEnv::new(self.runtime.client_env(), path_text(&self.scratch))
    }

    /// Removes the sandbox. A failure is left to the cleanup, which tries again.
    pub fn close(self) {
        if let Some(sandbox) = &self.sandbox {
            let _ = remove(self.runtime, [sandbox.as_str()]);
        }
    }

    /// Creates a container and returns its id. `words` is told whether the container has an init,
    /// which it has if the runtime can provide one: a program that is pid 1 itself gets no signal
    /// that it does not handle.
    fn create(
        &self,
        part: &str,
        variables: &Variables,
        words: impl Fn(bool) -> Vec<String>,
    ) -> io::Result<String> {
        let create = |has_init: bool| {
            let mut command = self.runtime.command(&self.common);
            command.arg(format!("--name={}-{part}", self.name));
            if has_init {
                command.arg("--init");
            }
            // The variables come through a pipe, since Docker's snap may read no file in a hidden
            // folder of a home, such as the state folder.
            command.arg("--env-file=/dev/stdin").args(&variables.options);
            command.args(words(has_init)).envs(&variables.through_client);
            self.runtime.run_with_input(command, variables.file.as_bytes())
        };
        match create(true) {
            Err(error) if mentions(&error, &["container-init", "catatonit"]) => create(false),
            outcome => outcome,
        }
    }
}
