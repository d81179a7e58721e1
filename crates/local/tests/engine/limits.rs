//! Memory limits, full disks and frozen processes, which need the right to make cgroups and to
//! mount.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use ganger_engine::{Exit, Report, log::Stream::Stdout};
use ganger_spec::{Span, StopScope};
use serde_json::json;
use tempfile::TempDir;

use crate::rig::{GATE, Rig, until};

pub fn trials() -> Vec<libtest_mimic::Trial> {
    crate::trials![
        a_task_over_its_limit_is_out_of_memory,
        a_process_that_outlasts_sigkill_is_named,
        a_full_disk_holds_output_back_and_loses_none,
        no_task_starts_until_its_start_can_be_noted,
    ]
}

fn a_task_over_its_limit_is_out_of_memory() {
    let mut rig = Rig::new();
    assert_eq!(rig.engine().supervision().unwrap().memory_limits, ganger_api::MemoryLimits::Cgroup);
    let task = |script: &str| json!({"run": script, "resources": {"memory": "32Mi"}});
    let ending = rig.run(1, task("echo $GANGER_KEEPER >id; head -c 200M /dev/zero | tail"));
    assert_eq!(ending.exit, Exit::OutOfMemory);
    assert!((24..=33).contains(&(ending.usage.peak_memory.0 >> 20)), "{ending:?}");
    assert_eq!(rig.run(2, task("kill -9 $$")).exit, Exit::Signal(9));
    let pattern = format!("ganger-{}*", rig.line("id"));
    drop(rig);
    let found = Command::new("find").args(["/sys/fs/cgroup", "-name", &pattern]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

/// Only the freezer of cgroup v1 holds a process against SIGKILL.
fn a_process_that_outlasts_sigkill_is_named() {
    let mut rig = Rig::new();
    rig.queue(1, "echo $$ >main; exec sleep 600");
    let main = rig.process("main");
    until("the exec", || main.status("Name:").unwrap() == "sleep");
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap();
    let (_, own) = memberships.lines().find_map(|line| line.split_once(":freezer:")).unwrap();
    let freezer = PathBuf::from(format!("/sys/fs/cgroup/freezer{own}/frozen-{}", main.0));
    let state = freezer.join("freezer.state");
    fs::create_dir(&freezer).unwrap();
    fs::write(freezer.join("cgroup.procs"), main.0.to_string()).unwrap();
    fs::write(&state, "FROZEN").unwrap();
    until("the freeze", || fs::read_to_string(&state).unwrap().trim() == "FROZEN");
    rig.stop(1, StopScope::Main, Span::ZERO);
    let named = rig.expect(|report| match report {
        Report::Stuck { processes, .. } => Some(processes.clone()),
        _ => None,
    });
    fs::write(&state, "THAWED").unwrap();
    assert!(rig.ended(1).stopped);
    until("the freezer to empty", || fs::remove_dir(&freezer).is_ok());
    assert_eq!(named, format!("{} (sleep)", main.0));
}

fn a_full_disk_holds_output_back_and_loses_none() {
    let disk = Disk::mount();
    let mut rig = Rig::with(|rig| rig.log_dir = disk.path().into());
    disk.fill();
    rig.start(1, json!({"run": "seq 100000"}));
    rig.start(2, json!({"run": "echo dropped; echo >written"}));
    rig.line("written");
    rig.stop(2, StopScope::Main, Span::millis(10));
    assert_eq!(rig.ended(2).log, [0, 0]);
    assert!(!rig.reports.iter().any(|report| matches!(report, Report::Ended(id, _) if id.0 == 1)));
    disk.clear();
    assert_eq!(rig.ended(1).exit, Exit::Code(0));
    assert!(rig.output(1, Stdout) == (1..=100_000).map(|n| format!("{n}\n")).collect::<String>());
}

fn no_task_starts_until_its_start_can_be_noted() {
    let disk = Disk::mount();
    let mut rig =
        Rig::with(|rig| std::os::unix::fs::symlink(disk.path(), rig.path("run")).unwrap());
    rig.queue(1, GATE);
    rig.running(1, false);
    disk.fill();
    // The first needs a larger journal, and the others a new keeper.
    rig.queue(2, "echo ran");
    rig.start(3, json!({"run": "echo ran"}));
    rig.start(4, json!({"run": "echo ran"}));
    rig.open_gate();
    rig.ended(1);
    rig.stop(4, StopScope::Main, Span::ZERO);
    assert_eq!(rig.outcome(4), None);
    assert_eq!(fs::read_dir(&rig.log_dir).unwrap().count(), 0);
    disk.clear();
    assert_eq!([2, 3].map(|id| rig.ended(id).exit), [Exit::Code(0), Exit::Code(0)]);
}

/// A small file system.
struct Disk(TempDir);

impl Disk {
    fn mount() -> Self {
        let disk = Self(TempDir::new().unwrap());
        let args = ["-t", "tmpfs", "-o", "size=2m", "tmpfs"];
        assert!(Command::new("mount").args(args).arg(disk.path()).status().unwrap().success());
        disk
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn fill(&self) {
        fs::write(self.path().join("ballast"), vec![0; 3 << 20]).unwrap_err();
    }

    fn clear(&self) {
        fs::remove_file(self.path().join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}
