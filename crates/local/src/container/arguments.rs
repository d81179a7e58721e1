//! The options that describe a container to its runtime, worked out without IO.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use ganger_spec::{Bytes, Env, Process};

use super::{
    network::Network,
    runtime::{Runtime, affects_client},
};
use crate::state::within;

/// Both runtimes refuse less.
const MIN_MEMORY: u64 = 6 << 20;
/// What the runtimes give `/dev/shm` by default.
const MIN_SHARED_MEMORY: u64 = 64 << 20;
/// The runtimes read a file of variables through a buffer of 64 KiB.
const LONGEST_LINE: usize = 60_000;
const LONGEST_HOSTNAME: usize = 63;

/// A container to create, with all references replaced.
pub struct ContainerSpec<'a> {
    pub process: &'a Process,
    pub run: Vec<String>,
    pub args: Vec<String>,
    pub env: Env,
    pub binds: Vec<Bind>,
    pub memory: Option<Bytes>,
    pub devices: Vec<String>,
}

/// A file or folder of the host that is mounted in a container.
pub struct Bind {
    pub source: String,
    pub at: String,
    pub read_only: bool,
    /// Whether the source was written for this container alone, so that it may be given to another
    /// owner.
    pub generated: bool,
}

/// An attempt's place on its job's network.
pub struct NetworkConfig {
    pub network: Network,
    pub address: Option<Ipv4Addr>,
    pub hostname: String,
    pub hosts: Vec<(String, Ipv4Addr)>,
    /// The ports that can be reached from the host.
    pub published: Vec<PublishedPort>,
    /// Where the machine is reached, if the runtime does not know.
    pub host: Option<Ipv4Addr>,
}

/// A port on the host's loopback, and the one in the container that it leads to.
pub struct PublishedPort {
    pub on_host: u16,
    pub inside: u16,
}

/// A container's variables, by the way that each takes. Only `options` can be seen by others.
#[derive(Default)]
pub struct Variables {
    pub file: String,
    pub through_client: Env,
    pub options: Vec<String>,
}

impl Variables {
    pub fn of(env: &Env) -> Self {
        let mut all = Self::default();
        for (name, value) in env {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
            let is_line = !value.contains(['\n', '\r']) && name.len() + value.len() < LONGEST_LINE;
            if is_plain && is_line {
                all.file.extend([name, "=", value, "\n"]);
            } else if is_plain && !affects_client(name) {
                all.through_client.insert(name.clone(), value.clone());
                all.options.push(format!("--env={name}"));
            } else {
                all.options.push(format!("--env={name}={value}"));
            }
        }
        all
    }
}

impl NetworkConfig {
    /// The options of the container that owns the attempt's network namespace.
    pub(super) fn options(&self, runtime: &Runtime) -> Vec<String> {
        let mut options = vec![format!("--network={}", self.network.name), self.hostname_option()];
        if let Some(address) = self.address {
            // Peers would go on sending to the last attempt's hardware address.
            let [a, b, c, d] = address.octets();
            options.push(format!("--ip={address}"));
            options.push(format!("--mac-address=02:47:{a:02x}:{b:02x}:{c:02x}:{d:02x}"));
        }
        options.extend(self.hosts.iter().map(|(name, ip)| format!("--add-host={name}:{ip}")));
        if !runtime.is_podman() {
            let host = self.host.map_or("host-gateway".into(), |address| address.to_string());
            options.push(format!("--add-host={}:{host}", runtime.name_of_host()));
        }
        for PublishedPort { on_host, inside } in &self.published {
            options.push(format!("--publish=127.0.0.1:{on_host}:{inside}"));
        }
        options
    }

    /// The options of a container that shares the namespaces of `sandbox`.
    pub(super) fn options_beside(&self, sandbox: &str, runtime: &Runtime) -> Vec<String> {
        let mut options =
            vec![format!("--network=container:{sandbox}"), format!("--ipc=container:{sandbox}")];
        // Docker shares the host name with the network, and refuses another.
        if runtime.is_podman() {
            options.push(self.hostname_option());
        }
        options
    }

    fn hostname_option(&self) -> String {
        let end = self.hostname.floor_char_boundary(LONGEST_HOSTNAME);
        format!("--hostname={}", &self.hostname[..end])
    }
}

impl ContainerSpec<'_> {
    pub(super) fn workdir(&self) -> Option<String> {
        self.process.workdir.as_deref().map(|path| within("/", Some(path)))
    }

    /// The last words of `create`: options, the image and the arguments. The container's user is
    /// to own `users_files`.
    pub(super) fn words(&self, runtime: &Runtime, users_files: &[PathBuf]) -> Vec<String> {
        let Process { image, container, .. } = self.process;
        let mut words = Vec::new();
        if let Some(user) = &container.user {
            words.push(format!("--user={user}"));
        }
        if container.privileged {
            words.push("--privileged".into());
        }
        words.extend(container.capabilities.iter().map(|name| format!("--cap-add={name}")));
        if let Some(path) = self.workdir() {
            words.push(format!("--workdir={path}"));
        }
        if let Some(bytes) = self.memory.map(|limit| limit.0.max(MIN_MEMORY)) {
            words.extend([format!("--memory={bytes}"), format!("--memory-swap={bytes}")]);
        }
        if runtime.is_podman() {
            // Podman's default is 2,048 threads, where Docker has none.
            words.push("--pids-limit=-1".into());
            words.extend(self.devices.iter().map(|id| format!("--device=nvidia.com/gpu={id}")));
        } else if !self.devices.is_empty() {
            words.push(format!("--gpus={}", field("device", &self.devices.join(","))));
        }
        for Bind { source, at, read_only, .. } in &self.binds {
            let mut fields = vec!["type=bind".into(), field("source", source), field("target", at)];
            if *read_only {
                fields.push("readonly".into());
            }
            if runtime.is_podman() && users_files.iter().any(|path| path == Path::new(source)) {
                fields.push("U=true".into());
            }
            words.push(format!("--mount={}", fields.join(",")));
        }
        let arguments = match self.run.split_first() {
            Some((program, arguments)) => {
                words.push(format!("--entrypoint={program}"));
                arguments
            }
            None => &self.args,
        };
        words.extend(image.iter().chain(arguments).cloned());
        words
    }
}

/// One field of an option that is read as a line of CSV.
pub fn field(name: &str, value: &str) -> String {
    format!("\"{name}={}\"", value.replace('"', "\"\""))
}

/// Sizes `/dev/shm`, for the container that owns the attempt's IPC namespace. What lies there
/// counts toward the memory limit, so a smaller size would only make a task fail that fits.
pub fn shared_memory_option(size: Bytes) -> String {
    format!("--shm-size={}", size.0.max(MIN_SHARED_MEMORY))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(runtime: &str) -> String {
        let process = r#"{"image": "img", "workdir": "app",
            "container": {"user": "7:8", "privileged": true, "capabilities": ["IPC_LOCK"]}}"#;
        let source = r#"/a,b:"c"#.into();
        let container_spec = ContainerSpec {
            process: &serde_json::from_str(process).unwrap(),
            run: vec!["prog".into(), "--rm".into()],
            args: Vec::new(),
            env: Env::new(),
            binds: vec![Bind { source, at: "/in".into(), read_only: true, generated: true }],
            memory: Some(Bytes(1)),
            devices: vec!["2".into(), "3".into()],
        };
        let users_files = [container_spec.binds[0].source.clone().into()];
        container_spec.words(&Runtime::new(runtime.into(), &Env::new()), &users_files).join(" ")
    }

    #[test]
    fn each_runtime_gets_its_own_options() {
        let common = "--user=7:8 --privileged --cap-add=IPC_LOCK --workdir=/app \
                      --memory=6291456 --memory-swap=6291456";
        let mount = r#"--mount=type=bind,"source=/a,b:""c","target=/in",readonly"#;
        let devices = "--device=nvidia.com/gpu=";
        let end = "--entrypoint=prog img --rm";
        let podman = format!("{common} --pids-limit=-1 {devices}2 {devices}3 {mount},U=true {end}");
        assert_eq!(words("/bin/podman"), podman);
        assert_eq!(words("/bin/docker"), format!(r#"{common} --gpus="device=2,3" {mount} {end}"#));
    }

    #[test]
    fn a_value_is_on_the_command_line_only_as_a_last_resort() {
        let env = [("PATH", "/x"), ("KEY", "a\nb"), ("HOME", "c\nd")];
        let variables = Variables::of(&env.map(|(name, value)| (name.into(), value.into())).into());
        assert_eq!(variables.file, "PATH=/x\n");
        assert_eq!(variables.through_client, [("KEY".into(), "a\nb".into())].into());
        assert_eq!(variables.options, ["--env=HOME=c\nd", "--env=KEY"]);
    }
}
