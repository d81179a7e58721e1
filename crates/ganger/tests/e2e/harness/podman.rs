//! A sandbox with a Podman of its own: private storage, a private network, and one image.

use std::{
    fs::{self, File},
    io::Read,
    ops::Deref,
    os::{fd::AsFd, unix::fs::symlink},
    path::PathBuf,
    process::{Command, Stdio},
};

use rustix::thread::move_into_link_name_space;

use super::{Finished, Running, Sandbox};

const CONTAINERS_CONF: &str = r#"
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "ROOT/tmp"
[network]
network_config_dir = "ROOT/networks"
"#;

const STORAGE_CONF: &str = r#"
[storage]
driver = "vfs"
graphroot = "ROOT/graph"
runroot = "ROOT/run"
"#;

/// It needs root. Jobs must be submitted through its own methods, which point Podman at the
/// private storage. The only image is `busybox`.
pub struct Podman {
    sandbox: Sandbox,
    _network: PrivateNetwork,
}

impl Podman {
    pub fn new() -> Self {
        let network = PrivateNetwork::enter();
        let podman = Self { sandbox: Sandbox::with_server("--cpus 8"), _network: network };
        let root = podman.path("podman");
        fs::create_dir_all(root.join("image/bin")).unwrap();
        fs::create_dir(root.join("image/tmp")).unwrap();
        for ((_, path), text) in podman.env().iter().zip([CONTAINERS_CONF, STORAGE_CONF, ""]) {
            fs::write(path, text.replace("ROOT", root.to_str().unwrap())).unwrap();
        }
        let tool = |program, words: &[&str]| {
            Running::start(Command::new(program).args(words).current_dir(&root)).finish().exits(0)
        };
        tool("cp", &["/bin/busybox", "image/bin"]);
        for applet in tool("busybox", &["--list"]).text().lines().filter(|name| *name != "busybox")
        {
            symlink("busybox", root.join("image/bin").join(applet)).unwrap();
        }
        tool("tar", &["-C", "image", "-cf", "image.tar", "."]);
        podman.podman("import podman/image.tar busybox");
        podman
    }

    pub fn env(&self) -> [(&'static str, PathBuf); 3] {
        [
            ("CONTAINERS_CONF", self.path("podman/containers.conf")),
            ("CONTAINERS_STORAGE_CONF", self.path("podman/storage.conf")),
            // It is empty, so no registry is searched for a short name.
            ("CONTAINERS_REGISTRIES_CONF", self.path("podman/registries.conf")),
        ]
    }

    fn client(&self, line: &str) -> Command {
        let mut command = Command::new("podman");
        command.args(shlex::split(line).unwrap()).envs(self.env()).current_dir(self.path(""));
        command
    }

    /// Runs Podman itself, and returns what it printed. `tag busybox NAME` provides an image.
    #[track_caller]
    pub fn podman(&self, line: &str) -> String {
        Running::start(&mut self.client(line)).finish().exits(0).text().trim().into()
    }

    #[track_caller]
    pub fn run_in(&self, folder: &str, line: &str) -> Finished {
        Running::start(self.command(line).envs(self.env()).current_dir(self.path(folder))).finish()
    }

    pub fn run(&self, line: &str) -> Finished {
        Running::start(self.command(line).envs(self.env())).finish()
    }

    #[track_caller]
    pub fn submit(&self, yaml: &str) -> String {
        self.write("job.yaml", yaml);
        self.run("submit job.yaml").exits(0).text().trim_end().into()
    }

    /// No container, network or scratch folder remains, and no process but Ganger's own.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let own = ["ganger", "ganger-super", "ganger-keeper"];
        let mut strays = self.processes();
        strays
            .retain(|process| !own.iter().any(|name| process.is_named(name)) && process.is_alive());
        assert_eq!(strays, []);
        assert_eq!(self.podman("ps --all --quiet"), "");
        assert_eq!(self.podman("network ls --quiet"), "podman");
        assert_eq!(fs::read_dir(self.home.join("scratch")).map_or(0, Iterator::count), 0);
    }
}

impl Deref for Podman {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // A container's mounts and namespaces would outlast its processes.
            self.kill_everything();
            for _ in 0..2 {
                let _ = self.client("rm --all --force --time 0").output();
            }
        }
    }
}

/// While it exists, this thread and all that it starts have only a loopback of their own. Bridges
/// and firewall rules stay off the machine, and nothing can reach a registry.
struct PrivateNetwork {
    outer: File,
}

impl PrivateNetwork {
    fn enter() -> Self {
        let outer = File::open("/proc/thread-self/ns/net").unwrap();
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "busybox ip link set lo up && echo && read _"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let is_up = holder.stdout.take().unwrap().read_exact(&mut [0]);
        let inner = is_up.and_then(|()| File::open(format!("/proc/{}/ns/net", holder.id())));
        holder.wait().unwrap();
        move_into_link_name_space(inner.expect("this needs root").as_fd(), None).unwrap();
        Self { outer }
    }
}

impl Drop for PrivateNetwork {
    fn drop(&mut self) {
        let _ = move_into_link_name_space(self.outer.as_fd(), None);
    }
}
