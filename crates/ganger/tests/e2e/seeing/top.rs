//! `top`, and GPUs that are reserved and idle, against a stand-in for the driver.

use std::{fs, process::Command};

use ganger_api::{
    JobState::{Failed, Running, Succeeded},
    Top,
};

use crate::harness::{self, Sandbox, Terminal, assert_reason, wait_for, wait_until};

/// Starts a server whose GPUs 0 and 1 are the driver's devices 0 and 2.
fn serve_with_driver(g: &Sandbox) -> harness::Running {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../local/src/gpu/stand_in.c");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-DVERSION=3", &format!("-DFOLDER={:?}", g.path("")), source]);
    assert!(cc.arg("-o").arg(g.path("libnvidia-ml.so.1")).status().unwrap().success());
    let server = g.spawn_script("LD_LIBRARY_PATH=$PWD exec $0 serve --cpus 8 --listen 127.0.0.1:0");
    wait_until("the server to answer", || g.run("server status").status.success());
    server
}

/// Replaces one of the driver's files, so that it is never seen half written.
fn tell_driver(g: &Sandbox, file: &str, content: &str) {
    g.write("next", content);
    fs::rename(g.path("next"), g.path(file)).unwrap();
}

fn top(g: &Sandbox) -> Top {
    g.ok("top --once --json").json()
}

#[test]
fn each_gpu_has_its_job_and_its_use_and_an_idle_one_is_taken_back() {
    let g = Sandbox::without_server();
    tell_driver(&g, "0.use", "90 3072");
    tell_driver(&g, "2.use", "0 512");
    let _server = serve_with_driver(&g);
    let busy = g.submit_with("--name busy --gpu 1 -- sh hold busy");
    let task = g.held("busy").pid;
    let ann = g.user("ann", "--role submitter");
    let idle = ann.submit("--name idle --gpu 1 -- sh hold idle");
    tell_driver(&g, "2", &format!("{} C 512", g.held("idle").pid));
    let outsider = std::process::id();
    tell_driver(&g, "0", &format!("{task} C 2048\n{outsider} C 1024"));
    g.submit_with("--name waits --gpu 2 -- sh hold waits");

    let [first, second] = top(&g).gpus.try_into().unwrap();
    assert_eq!(first.holders[0].job.to_string(), busy);
    assert_eq!((first.reading.utilization_percent, first.reading.idle_seconds), (Some(90), None));
    let job_of = |pid| first.reading.processes.iter().find(|one| one.pid == pid).unwrap().job;
    assert_eq!([job_of(task), job_of(outsider)], [Some(first.holders[0].job), None]);
    assert_eq!(second.holders[0].owner.as_str(), "ann");
    assert!(second.reading.idle_seconds.is_some());
    let outside = format!("outside Ganger: pid {outsider}");
    g.ok("top --once").mentions(&["90%", "3Gi/80Gi", "(waits)", &format!("{outside} (e2e")]);
    ann.ok("top --once").mentions(&[&format!("{outside}, 1Gi")]);

    g.apply_queues(&["name: default, idle_gpu_timeout: 1s"]);
    assert_reason(&g.ends(&idle, Failed).why, "idle_gpu_timeout", &["GPUs idle for 1s"]);
    assert_eq!(g.task(&idle, "main").used.unwrap().mean_gpu_percent, Some(0.0));
    assert_eq!(g.state(&busy), Running);
    g.release("busy");
    g.ends(&busy, Succeeded);
    let used = g.task(&busy, "main").used.unwrap();
    assert_eq!(used.mean_gpu_percent, Some(90.0));
    g.ok("cancel --wait waits");
    g.stop_server();
}

#[test]
fn a_jobs_real_use_is_beside_what_it_reserved_even_after_a_restart() {
    let g = Sandbox::with_server("--cpus 4 --memory 4Gi --gpus 1");
    let hungry = "x=$(yes | head -c 30000000); touch fed; while [ ! -e done ]; do :; done";
    g.write("hungry", hungry);
    g.submit_with("--cpu 2 --memory 1Gi -- sh -c 'sh hungry; true'");
    g.submit_with("--gpu 1 -- sleep 600");
    g.submit_with("--name waits --cpu 4 -- true");
    wait_until("the task to take its memory", || g.path("fed").exists());
    g.crash_and_restart_server();

    let seen = wait_for("the busy task to be seen computing", || {
        Some(top(&g)).filter(|top| top.running[0].uses["cpu"] > 0.0)
    });
    g.write("done", "");
    let hungry = &seen.running[0];
    assert!(hungry.uses["memory"] > 25e6, "{hungry:?}");
    assert_eq!([hungry.holder.holds["cpu"], hungry.holder.holds["memory"]], [2.0, 1073741824.0]);
    assert_eq!(
        (seen.waiting[0].job.name.as_str(), seen.waiting[0].place_in_line),
        ("waits", Some(1))
    );
    assert_eq!(seen.gpus[0].reading, Default::default());
}

#[test]
fn on_a_terminal_it_follows_changes_fits_the_screen_and_leaves_at_q() {
    let g = Sandbox::new();
    let mut terminal = Terminal::start(&g.command("top"));
    terminal.shows("0 running, 0 waiting");
    g.apply_queues(&["name: default, paused: true"]);
    g.write("many.yaml", "--- {tasks: {t: 'true'}}\n".repeat(30));
    g.ok("submit many.yaml");
    terminal.shows("and 14 more");
    terminal.type_in("q");
    terminal.exits(0);
    assert!(!terminal.is_raw());
}
