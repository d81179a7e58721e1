//! Attempts that have their room, and that the machine cannot start yet.

use std::{fs, process::Command};

use ganger_api::{
    Job,
    JobState::{Cancelled, Pending, Succeeded},
    TaskState, Why,
};
use rustix::process::Signal;

use super::SmallDisk;
use crate::harness::{Process, Sandbox, assert_reason, wait_until};

/// Waits until the job is pending for this reason, and checks that every view of it agrees.
#[track_caller]
pub fn assert_held_up(g: &Sandbox, job: &str, code: &str, words: &[&str]) {
    wait_until(code, || g.status(job).job.why.reason.as_deref() == Some(code));
    let detail = g.status(job);
    assert_eq!((detail.job.state, detail.job.replicas.running), (Pending, 0));
    assert_eq!(detail.job.started_at, None, "its timeout has begun");
    assert_eq!(detail.tasks[0].state, TaskState::Pending);

    let replica = g.replica(job);
    assert_eq!(replica.state, TaskState::Pending);
    let listed: Vec<Job> = g.ok("ls --state pending --json").json();
    let listed = listed.iter().find(|listed| listed.id == detail.job.id).unwrap();
    let why: Why = g.ok(&format!("why {job} --json")).json();
    for why in
        [&detail.job.why, &detail.tasks[0].why, &replica.latest.why, &listed.why, &why.job.why]
    {
        assert_reason(why, code, words);
    }
    for command in ["status", "tasks", "why"] {
        g.ok(&format!("{command} {job}")).mentions(words);
    }
}

#[track_caller]
pub fn assert_succeeds_at_first_attempt(g: &Sandbox, job: &str) {
    g.ends(job, Succeeded);
    assert_eq!(g.replica(job).attempts, 1);
}

/// Has a task hold the only keeper, and returns that keeper.
fn occupy_keeper(g: &Sandbox) -> Process {
    g.submit_with("-- sh -c 'exec sh hold busy'");
    g.held("busy").parent().unwrap()
}

/// Leaves one keeper idle, which the next job will get.
fn idle_keeper(g: &Sandbox) -> Process {
    let keeper = occupy_keeper(g);
    g.release("busy");
    g.ends("1", Succeeded);
    keeper
}

fn set_soft_limit(process: Process, resource: &str, value: u64) {
    let mut prlimit = Command::new("prlimit");
    prlimit.arg(format!("--pid={}", process.pid)).arg(format!("--{resource}={value}:"));
    assert!(prlimit.status().unwrap().success());
}

#[test]
fn an_attempt_waits_for_a_stopped_supervisor_and_can_be_cancelled_meanwhile() {
    let g = Sandbox::with_server("--cpus 3");
    let supervisor = occupy_keeper(&g).parent().unwrap();
    supervisor.freeze();
    let [job, unwanted] = [(); 2].map(|()| g.submit_with("-- true"));
    assert_held_up(&g, &job, "unresponsive", &["supervisor"]);
    g.ok(&format!("cancel {unwanted}"));
    g.ends(&unwanted, Cancelled);
    supervisor.signal(Signal::CONT);
    assert_succeeds_at_first_attempt(&g, &job);
}

#[test]
fn an_attempt_waits_for_a_stopped_keeper() {
    let g = Sandbox::new();
    let keeper = idle_keeper(&g);
    keeper.freeze();
    let job = g.submit_with("-- true");
    assert_held_up(&g, &job, "unresponsive", &["keeper"]);
    keeper.signal(Signal::CONT);
    assert_succeeds_at_first_attempt(&g, &job);
}

#[test]
fn an_attempt_waits_for_a_descriptor_through_a_crash_of_the_server() {
    let g = Sandbox::new();
    let keeper = idle_keeper(&g);
    let open = fs::read_dir(format!("/proc/{}/fd", keeper.pid)).unwrap().count();
    // The next server's connection needs one more, and a task's pipes need four.
    set_soft_limit(keeper, "nofile", open as u64 + 2);
    let job = g.submit_with("-- true");
    assert_held_up(&g, &job, "no_descriptor", &["file descriptor"]);
    g.crash_and_restart_server();
    assert_held_up(&g, &job, "no_descriptor", &["file descriptor"]);
    set_soft_limit(keeper, "nofile", 256);
    assert_succeeds_at_first_attempt(&g, &job);
}

#[test]
fn an_attempt_waits_for_a_process_for_itself_or_for_its_keeper() {
    let g = Sandbox::unprivileged();
    let keeper = idle_keeper(&g);
    let parents = [keeper, keeper.parent().unwrap()];
    // Only the processes' own account is sure to be allowed to change their limits.
    let limit_processes = |soft: &str| {
        for parent in parents {
            let script = format!(
                "hard=$(prlimit --nproc --noheadings --output HARD)
                 prlimit --pid {} --nproc={soft}:",
                parent.pid
            );
            g.spawn_script(&script).finish().exits(0);
        }
    };
    limit_processes("1");
    let jobs = [(); 2].map(|()| g.submit_with("-- true"));
    assert_held_up(&g, &jobs[0], "no_process", &["cannot make a process"]);
    assert_held_up(&g, &jobs[1], "no_process", &["cannot start a keeper"]);
    limit_processes("$((hard > 0 ? hard : 100000))");
    for job in jobs {
        assert_succeeds_at_first_attempt(&g, &job);
    }
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn an_attempt_waits_for_an_inode() {
    let g = Sandbox::without_server();
    let disk = SmallDisk::mount_with(g.home.clone(), "size=16m,nr_inodes=200");
    g.start_server();
    let folder = disk.0.join("filler");
    fs::create_dir(&folder).unwrap();
    let filled = (0..).take_while(|n| fs::write(folder.join(n.to_string()), "").is_ok()).count();
    assert!(filled > 0);
    let job = g.submit_with("-- true");
    assert_held_up(&g, &job, "no_inode", &["inode"]);
    fs::remove_dir_all(folder).unwrap();
    assert_succeeds_at_first_attempt(&g, &job);
    g.stop_server();
}

#[test]
#[ignore = "needs root, to mount a tmpfs"]
fn an_attempt_waits_for_disk_space() {
    let g = Sandbox::without_server();
    fs::create_dir(&g.home).unwrap();
    let disk = SmallDisk::mount(g.home.join("run"));
    g.start_server();
    disk.fill();
    let job = g.submit_with("-- true");
    assert_held_up(&g, &job, "no_disk_space", &["disk space"]);
    disk.free();
    assert_succeeds_at_first_attempt(&g, &job);
    g.stop_server();
}
