//! A state folder, a working folder, and every process started in them.

use std::{
    cell::RefCell,
    env, fs, iter,
    os::unix::{
        fs::{PermissionsExt, chown, fchown},
        process::CommandExt,
    },
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use ganger_api::Server;
use ganger_client::Home;
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use super::{Finished, Process, Running, poll, wait_for};

const NOBODY: u32 = 65534;

/// In a task, `sh hold NAME` notes its pid and then waits for [`Sandbox::release`].
const HOLD: &str = r#"echo $$ >> "$1.pids"; until [ -e "$1.released" ]; do sleep 0.02; done"#;

pub struct Sandbox {
    root: TempDir,
    pub home: PathBuf,
    binary: PathBuf,
    user: Option<u32>,
    server_options: &'static str,
    server: RefCell<Option<Running>>,
}

impl Sandbox {
    /// With a server that has two CPUs.
    pub fn new() -> Self {
        let sandbox = Self::without_server();
        sandbox.start_server();
        sandbox
    }

    /// With a server that gets these options of `serve`, also when it is restarted.
    pub fn with_server(options: &'static str) -> Self {
        let mut sandbox = Self::without_server();
        sandbox.server_options = options;
        sandbox.start_server();
        sandbox
    }

    pub fn without_server() -> Self {
        let root = tempfile::Builder::new().prefix("ganger-test-").tempdir().unwrap();
        fs::write(root.path().join("hold"), HOLD).unwrap();
        let home = root.path().join("home");
        Self {
            root,
            home,
            binary: env!("CARGO_BIN_EXE_ganger").into(),
            user: None,
            server_options: "--cpus 2 --memory 1Gi --resource licence=1",
            server: RefCell::default(),
        }
    }

    /// Like [`Sandbox::new`], but never as root.
    pub fn unprivileged() -> Self {
        let mut sandbox = Self::without_server();
        if geteuid().is_root() {
            sandbox.install_binary();
            for path in [sandbox.root.path(), &sandbox.binary, &sandbox.path("hold")] {
                fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
            sandbox.user = Some(NOBODY);
        }
        sandbox.start_server();
        sandbox
    }

    /// With a shared server, which needs root. All accounts may write to its working folder.
    pub fn shared(options: &str) -> Self {
        let mut sandbox = Self::without_server();
        sandbox.install_binary();
        fs::set_permissions(sandbox.root.path(), fs::Permissions::from_mode(0o1777)).unwrap();
        sandbox.home = sandbox.path("shared/state");
        sandbox.server_options = format!("--shared --admin-group ganger-admins {options}").leak();
        sandbox.start_server();
        sandbox
    }

    /// Uses a new copy from here on, since the build folder may be closed to other users. Were it
    /// made in this process, another thread's fork could hold it open for writing when it is executed.
    pub fn install_binary(&mut self) {
        let copy = self.path("ganger");
        let mut cp = Command::new("cp");
        cp.args(["--remove-destination", env!("CARGO_BIN_EXE_ganger")]).arg(&copy);
        assert!(cp.status().unwrap().success());
        self.binary = copy;
    }

    fn prepare(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).process_group(0).env_clear();
        command.env("PATH", env::var_os("PATH").unwrap()).env("GANGER_HOME", &self.home);
        command.env("HOME", self.root.path()).env("TMPDIR", self.root.path());
        command.env("GANGER_SHARED", self.path("shared"));
        // A test must not turn on lingering for whoever runs it.
        command.env("GANGER_NO_SYSTEMD", "1");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// `line` is split into words as a shell would split it.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.prepare(&self.binary);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.spawn(line).finish()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Finished {
        self.run(line).exits(0)
    }

    /// Starts a shell script in which `$0` is the binary.
    pub fn spawn_script(&self, script: &str) -> Running {
        Running::start(self.prepare(Path::new("sh")).args(["-c", script]).arg(&self.binary))
    }

    #[track_caller]
    pub fn start_server(&self) {
        self.start_server_with(self.server_options);
    }

    /// With options that hold for this start only.
    #[track_caller]
    pub fn start_server_with(&self, options: &str) {
        let mut server = self.spawn(&format!("serve {options}"));
        wait_for("the server to answer", || {
            assert!(server.is_running(), "the server ended:\n{}", server.output());
            self.run("server status").status.success().then_some(())
        });
        self.server.replace(Some(server));
    }

    /// What the server in the foreground has printed so far.
    pub fn server_output(&self) -> String {
        self.server.borrow().as_ref().map(Running::output).unwrap_or_default()
    }

    #[track_caller]
    pub fn server(&self) -> Server {
        self.ok("server status --json").json()
    }

    #[track_caller]
    pub fn kill_server(&self) {
        Process::find(self.server().pid).unwrap().kill();
    }

    #[track_caller]
    pub fn stop_server(&self) {
        let server = Process::find(self.server().pid).unwrap();
        self.ok("server stop");
        server.wait_until_gone();
    }

    #[track_caller]
    pub fn crash_and_restart_server(&self) {
        self.while_server_is_dead(|| {});
    }

    /// Kills the server, acts, and starts the next. A command that needs a server meanwhile waits
    /// for that one, and does not start its own.
    #[track_caller]
    pub fn while_server_is_dead(&self, act: impl FnOnce()) {
        let turn = Home::at(self.home.clone()).lock_starting().unwrap();
        fchown(&turn, self.user, self.user).unwrap();
        self.kill_server();
        act();
        self.start_server();
    }

    /// What was started here: whatever was given this sandbox's state folder, and its descendants.
    pub fn processes(&self) -> Vec<Process> {
        let variable = format!("GANGER_HOME={}", self.home.display());
        let is_marked = |process: Process| process.environment().contains(&variable);
        let ancestry =
            |process| iter::successors(Some(process), |process: &Process| process.parent());
        Process::all().filter(|&process| ancestry(process).any(is_marked)).collect()
    }

    /// Freezes all before it kills any, so that none can react to the end of another.
    pub fn kill_everything(&self) {
        let ended = poll(|| {
            let processes = self.processes();
            for signal in [Signal::STOP, Signal::KILL] {
                for process in &processes {
                    process.signal(signal);
                }
            }
            poll(|| processes.iter().all(|process| !process.is_alive()).then_some(()));
            processes.is_empty().then_some(())
        });
        assert!(ended.is_some() || thread::panicking(), "processes outlived the test");
    }

    /// Ends everything as a user would, which lets Ganger remove its cgroups. Returns whether
    /// that left no process.
    fn shut_down(&self) -> bool {
        if self.run("server status").status.success() {
            for parent in
                self.jobs().into_iter().filter(|parent| parent.kind != ganger_api::Kind::Job)
            {
                self.run(&format!("rm {}", parent.id));
            }
            let live = self.jobs().into_iter().filter(|job| !job.state.is_final());
            let ids: Vec<_> = live.map(|job| job.id.to_string()).collect();
            if !ids.is_empty() {
                self.run(&format!("cancel --force --wait {}", ids.join(" ")));
            }
            self.run("server stop");
        }
        poll(|| self.processes().is_empty().then_some(())).is_some()
    }

    /// A file in the folder in which commands and tasks run.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// A missing file has no lines.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn sorted_lines(&self, name: &str) -> Vec<String> {
        let mut lines = self.lines(name);
        lines.sort();
        lines
    }

    /// Waits for a task to reach `sh hold NAME`.
    #[track_caller]
    pub fn held(&self, name: &str) -> Process {
        self.all_held(name, 1)[0]
    }

    /// Waits until `count` live processes are in `sh hold NAME`.
    #[track_caller]
    pub fn all_held(&self, name: &str, count: usize) -> Vec<Process> {
        wait_for(&format!("{count} to be held at {name}"), || {
            let pids = self.lines(&format!("{name}.pids"));
            let held: Vec<_> =
                pids.iter().filter_map(|pid| Process::find(pid.parse().ok()?)).collect();
            (held.len() >= count).then_some(held)
        })
    }

    pub fn release(&self, name: &str) {
        self.write(&format!("{name}.released"), "");
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let shut_down = || panic::catch_unwind(AssertUnwindSafe(|| self.shut_down()));
        let tidy = thread::panicking() || shut_down().unwrap_or(false);
        self.kill_everything();
        assert!(tidy, "processes remained after every job had ended and the server had stopped");
        if thread::panicking() {
            let foreground = self.server_output();
            let background = fs::read_to_string(self.home.join("server.log")).unwrap_or_default();
            eprintln!("the server said:\n{foreground}{background}");
        }
    }
}
