//! Stores that a release left with work under way. `record-in-flight.sh` made them.

use std::{fs, process::Command};

use ganger_api::JobState::Succeeded;

use super::id_of;
use crate::harness::{LoneEtcd, Sandbox, wait_until};

const SERVER: &str = "--cpus 16 --memory 4Gi";

fn unpack_each() -> impl Iterator<Item = Sandbox> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/upgrade/in-flight");
    let archives: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!archives.is_empty());
    archives.into_iter().map(|archive| {
        let g = Sandbox::without_server();
        let mut tar = Command::new("tar");
        tar.args(["--no-same-owner", "-xzf"]).arg(archive).current_dir(g.path(""));
        assert!(tar.status().unwrap().success());
        g
    })
}

#[test]
fn the_work_in_a_state_folder_is_finished() {
    for g in unpack_each() {
        g.start_server_with(SERVER);
        finish_all(&g);
    }
}

#[test]
fn the_work_in_a_backup_is_finished() {
    for g in unpack_each() {
        fs::remove_dir_all(&g.home).unwrap();
        g.ok("server restore backup");
        g.start_server_with(SERVER);
        finish_all(&g);
    }
}

#[test]
#[ignore = "needs etcd"]
fn the_work_in_a_backup_is_finished_on_etcd() {
    for g in unpack_each() {
        let _etcd = LoneEtcd::start();
        fs::remove_dir_all(&g.home).unwrap();
        g.ok(&format!("server restore backup {}", LoneEtcd::STORE));
        g.start_server_with(&format!("{SERVER} {}", LoneEtcd::STORE));
        finish_all(&g);
        drop(g);
    }
}

fn finish_all(g: &Sandbox) {
    let [running, holding, restarting, follower, given_up, web] =
        ["running", "holding", "restarting", "follower", "given-up", "web"]
            .map(|job| id_of(g, job));
    let logs = |part: String| g.ok(&format!("logs {part}")).text().to_owned();
    for job in [&running, &holding, &restarting, &follower] {
        g.ends(job, Succeeded);
    }
    assert_eq!(g.replica(&format!("{running}/zulu")).attempts, 1);
    assert_eq!(logs(format!("{running} alpha")).matches("captured").count(), 3);
    assert_eq!(logs(format!("{holding} client")), "served\n");
    assert_eq!(g.replica(&format!("{restarting}/failing")).attempts, 2);
    assert_eq!(logs(follower), "captured\n");

    // One of the jobs that it waited for was removed after it had succeeded.
    g.ok(&format!("retry --wait {given_up}"));
    assert_eq!(logs(given_up), "captured\n");

    wait_until("the canary to be promoted", || g.run(&format!("promote {web}")).status.success());
    g.ok(&format!("wait {web}"));
    g.ok(&format!("rm {web}"));

    g.ok("queue resume held");
    wait_until("every job to end", || g.server().live_jobs == 0);
    let queued: Vec<ganger_api::Job> = g.ok("ls --json --queue held --state succeeded").json();
    assert_eq!(queued.len(), 520);
}
