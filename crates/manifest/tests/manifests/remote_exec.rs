//! The two scripts that stand in for `kubectl exec`, under a real shell.

use std::{
    fs,
    io::Write,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::{mpi::v1, support::*};

/// The generated files, with the shared folder moved into a temporary one.
struct Pods(TempDir);

/// A process with all that it started.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        _ = self.0.wait();
    }
}

impl Pods {
    fn new() -> Self {
        let job = job(&v1(""));
        let folder = TempDir::new().unwrap();
        for (path, (_, text)) in
            ["launcher", "worker"].iter().flat_map(|task| replica(&job, task, 0).files())
        {
            let text = text.replace("/run/mpi-exec", folder.path().to_str().unwrap());
            fs::write(folder.path().join(path.strip_prefix("/etc/mpi/").unwrap()), text).unwrap();
        }
        Self(folder)
    }

    fn start(&self, script: &str, words: &[&str]) -> Group {
        let mut command = Command::new("sh");
        command.arg(self.0.path().join(script)).args(words).env("WHO", script).process_group(0);
        Group(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }
}

impl Group {
    /// The process's status, output and errors. Its input stays open unless it was taken.
    fn end(mut self) -> (Option<i32>, String, String) {
        let output = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        let errors = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        (self.0.wait().unwrap().code(), output, errors)
    }
}

#[test]
fn a_call_carries_its_streams_and_status_to_a_worker_that_starts_later() {
    let pods = Pods::new();
    let mut call =
        pods.start("kubexec.sh", &["j-worker-1", "tr a-z A-Z;", "echo $WHO >&2;", "exit 7"]);
    call.0.stdin.take().unwrap().write_all(b"hello\n").unwrap();
    let _worker = pods.start("serve.sh", &["j-worker-1"]);
    assert_eq!(call.end(), (Some(7), "HELLO\n".into(), "serve.sh\n".into()));
}

#[test]
fn calls_run_side_by_side_and_beside_the_workers_own_command() {
    let pods = Pods::new();
    let _worker = pods.start("serve.sh", &["j-worker-0", "cat"]);
    let mut waiting = pods.start("kubexec.sh", &["j-worker-0", "read line; echo $line"]);
    assert_eq!(pods.start("kubexec.sh", &["j-worker-0", "echo", "second"]).end().1, "second\n");
    waiting.0.stdin.as_mut().unwrap().write_all(b"first\n").unwrap();
    assert_eq!(waiting.end(), (Some(0), "first\n".into(), String::new()));
}

#[test]
fn a_call_fails_if_its_host_is_unknown_or_dies() {
    let pods = Pods::new();
    let (status, _, errors) = pods.start("kubexec.sh", &["j-worker-2", "true"]).end();
    assert_eq!(
        (status, errors.as_str()),
        (Some(255), "kubexec.sh: j-worker-2 is not in the hostfile\n")
    );
    let _worker = pods.start("serve.sh", &["j-worker-0"]);
    // The worker leads a process group of its own, which is all that this signals.
    assert_eq!(pods.start("kubexec.sh", &["j-worker-0", "kill -s KILL 0"]).end().0, Some(255));
}
