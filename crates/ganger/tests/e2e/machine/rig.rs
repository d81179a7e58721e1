//! The machine, and its accounts.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use ganger_api::{JobDetail, JobState, Server};

use crate::harness::{Finished, Running};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// Only a failing test ever waits this long.
const TIMEOUT: Duration = Duration::from_secs(400);

/// `hold NAME` notes its pid in `NAME.pid`, and then waits until there is a `NAME.released`.
const HOLD: &str = r#"#!/bin/sh
echo $$ >>"$1.pid"
until [ -e "$1.released" ]; do sleep 1; done"#;
/// `fill` takes 400 MiB, and `fill keep` keeps them until it is killed.
const FILL: &str = "#!/usr/bin/python3
import signal, sys
memory = b'x' * (400 << 20)
print(len(memory))
if sys.argv[1:] == ['keep']:
    signal.pause()";

/// The machine, for one test at a time. Dropping it takes away whatever that test left running.
pub struct Machine {
    folder: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

/// An ordinary account. Each of its commands is a login session, which ends with the command.
pub struct User<'a> {
    machine: &'a Machine,
    pub name: String,
}

impl Machine {
    pub fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        static INSTALLED: Once = Once::new();
        let folder = env::var_os("GANGER_TEST_MACHINE").expect("run this through .ci/machine");
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let machine = Self { folder: folder.into(), _turn };
        INSTALLED.call_once(|| machine.install());
        machine
    }

    fn install(&self) {
        let scratch = tempfile::tempdir().unwrap();
        let pack =
            r#"strip -o ganger "$0" && "$1/packaging/deb.sh" ganger && mv ganger_*.deb ganger.deb"#;
        let mut command = Command::new("sh");
        command.args(["-c", pack, env!("CARGO_BIN_EXE_ganger"), REPOSITORY]).current_dir(&scratch);
        finish(command.env("DPKG_DEB_COMPRESSOR_TYPE", "none")).exits(0);
        self.put(&scratch.path().join("ganger.deb"), "/srv/ganger.deb");

        let root = self.root();
        // Each of root's many logins would otherwise start a service manager.
        root.ok("loginctl enable-linger root");
        root.write("/usr/local/bin/hold", HOLD);
        root.write("/usr/local/bin/fill", FILL);
        root.ok("chmod 755 /usr/local/bin/*");
        let installer = self.new_user();
        root.write("/etc/sudoers.d/installer", &format!("{} ALL=NOPASSWD: ALL", installer.name));
        installer.ok("sudo dpkg --install /srv/ganger.deb && sync");
    }

    pub fn put(&self, file: &Path, path: &str) {
        finish(self.vm_up("put").arg(file).arg(path)).exits(0);
    }

    pub fn root(&self) -> User<'_> {
        User { machine: self, name: "root".into() }
    }

    pub fn new_user(&self) -> User<'_> {
        self.new_user_in("/home")
    }

    /// With a home in the folder `homes`.
    pub fn new_user_in(&self, homes: &str) -> User<'_> {
        // For a while, logind would take a uid that is used again for the account that had it.
        static NEXT_UID: AtomicU32 = AtomicU32::new(2000);
        let (name, uid) =
            (format!("user-{:08x}", fastrand::u32(..)), NEXT_UID.fetch_add(1, Relaxed));
        self.root().ok(&format!(
            "useradd --uid {uid} --create-home --base-dir {homes} --shell /bin/bash {name}
             cp -r /root/.ssh {homes}/{name}; chown -R {name}: {homes}/{name}/.ssh"
        ));
        User { machine: self, name }
    }

    pub fn cut_power_and_boot(&self) {
        finish(&mut self.vm_up("cut")).exits(0);
        finish(&mut self.vm_up("boot")).exits(0);
    }

    pub fn reboot(&self) {
        let root = self.root();
        let before = root.text("cat /proc/sys/kernel/random/boot_id");
        // The session may be gone before it can say how that went.
        root.run("systemctl reboot");
        root.until(&format!(
            "! grep -q {before} /proc/sys/kernel/random/boot_id && [ ! -e /run/nologin ]"
        ));
    }

    fn vm_up(&self, verb: &str) -> Command {
        let mut command = Command::new(format!("{REPOSITORY}/.ci/vm-up"));
        command.arg(verb).arg(&self.folder);
        command
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if thread::panicking() {
            let logs = "tail -n 20 /home/*/.local/state/ganger/*/server.log; journalctl -n 60 -t ganger -t systemd";
            eprintln!("the machine said:\n{}", self.root().run(logs).output);
        }
        self.root().run(
            "set +e
             rm -f /etc/security/limits.d/* /etc/systemd/system/ganger*.service /etc/systemd/system/*/ganger*
             systemctl stop 'ganger*'
             for name in $(getent passwd | grep -o '^user-[0-9a-f]*'); do
                 loginctl disable-linger $name
                 pkill -KILL -u $name && loginctl terminate-user $name
                 userdel --force --remove $name
             done
             systemctl daemon-reload
             rm -rf /var/lib/ganger",
        );
    }
}

impl User<'_> {
    /// The script stops at its first command that fails.
    #[track_caller]
    pub fn run(&self, script: &str) -> Finished {
        finish(self.machine.vm_up("ssh").arg(&self.name).arg(format!("set -e; {script}")))
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> Finished {
        self.run(script).exits(0)
    }

    #[track_caller]
    pub fn text(&self, script: &str) -> String {
        self.ok(script).text().trim_end().to_owned()
    }

    #[track_caller]
    pub fn write(&self, path: &str, text: &str) {
        self.ok(&format!("printf '%s\\n' {} >{path}", shlex::try_quote(text).unwrap()));
    }

    #[track_caller]
    pub fn until(&self, condition: &str) {
        let deadline = Instant::now() + TIMEOUT;
        while !self.run(condition).status.success() {
            assert!(Instant::now() < deadline, "gave up waiting for {condition}");
            thread::sleep(Duration::from_millis(500));
        }
    }

    pub fn home(&self) -> String {
        format!("~{}", self.name)
    }

    /// Waits, without logging in, until logind has done all that it does at this account's logout.
    /// It ends sessions at once, and the rest after a delay.
    #[track_caller]
    pub fn await_logout(&self) {
        let name = &self.name;
        self.machine.root().until(&format!(
            "case $(loginctl show-user {name} --property State --value) in lingering | '') ;; *) false ;; esac"
        ));
    }

    /// Submits `hold NAME` as the job NAME, and waits until it runs.
    #[track_caller]
    pub fn hold(&self, name: &str, options: &str) -> Finished {
        self.ok(&format!(
            "ganger submit --name {name} --cpu 0.1 {options} -- hold {name}
             until [ -s {name}.pid ]; do sleep 0.2; done"
        ))
    }

    /// Lets that job end. It must succeed, in the one process that it began in.
    #[track_caller]
    pub fn release(&self, name: &str) {
        let script = format!(
            "kill -0 $(cat {name}.pid); touch {name}.released; ganger wait {name} >&2; wc -l <{name}.pid"
        );
        assert_eq!(self.text(&script), "1");
    }

    #[track_caller]
    pub fn server(&self) -> Server {
        self.ok("ganger server status --json").json()
    }

    #[track_caller]
    pub fn state(&self, job: &str) -> JobState {
        self.ok(&format!("ganger status --json {job}")).json::<JobDetail>().job.state
    }

    /// `fill` must fail under a limit of 50Mi, by the kernel's hand.
    #[track_caller]
    pub fn assert_cgroup_limits_memory(&self) {
        let script = "ganger run --cpu 0.1 --memory 50Mi -- sh -c 'cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max; exec fill'";
        self.run(script).exits(137).mentions(&["52428800", "out of memory"]);
    }
}

#[track_caller]
fn finish(command: &mut Command) -> Finished {
    let mut running = Running::start(command);
    let deadline = Instant::now() + TIMEOUT;
    while running.is_running() {
        assert!(Instant::now() < deadline, "{command:?} did not end:\n{}", running.output());
        thread::sleep(Duration::from_millis(50));
    }
    running.finish()
}
