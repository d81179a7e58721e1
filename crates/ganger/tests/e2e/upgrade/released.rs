//! Upgrades from a build of the last release, whose path is in `$GANGER_TEST_RELEASED`.

use std::{env, fs, process::Command};

use ganger_api::JobState::{Failed, Succeeded};

use super::newer::store_files;
use crate::harness::{LoneEtcd, Sandbox};

const SERVER: &str = "--cpus 8 --memory 1Gi";

/// Puts the release where the sandbox's own copy of the program is, as a package manager would.
fn install_release(g: &mut Sandbox) {
    let released = env::var_os("GANGER_TEST_RELEASED").expect("$GANGER_TEST_RELEASED");
    g.install_binary();
    let mut cp = Command::new("cp");
    cp.arg("--remove-destination").arg(released).arg(g.path("ganger"));
    assert!(cp.status().unwrap().success());
}

/// Leaves the server stopped, with this build's last commit in `store`.
fn upgrade_under_running_tasks(g: &mut Sandbox, store: &str) {
    let options = format!("{SERVER} {store}");
    install_release(g);
    g.start_server_with(&options);
    let plain = g.submit("tasks: {main: 'echo before; sh hold plain; echo after; exit 7'}");
    let pod = g.submit("tasks: {main: {run: sh hold pod, ports: [web]}}");
    let meanwhile = g.submit("tasks: {main: sh hold meanwhile}");
    let array = g.submit(
        "tasks: {main: {run: 'echo $GANGER_INDEX >>ran; sh hold array', replicas: 20, parallelism: 1}}",
    );
    let helped = g.submit(
        "
        tasks:
          helper: {run: sh hold helper, sidecar: true, ready: {run: 'true'}}
          client: {run: sh hold client, after: {helper: ready}}",
    );
    let follower = format!(
        r#"WORD=captured PADDING=$(printf %03000d 0) "$0" submit --after {meanwhile} --after {pod} -- printenv WORD"#
    );
    let follower = g.spawn_script(&follower).finish().exits(0).text().trim().to_owned();
    let names = ["plain", "pod", "array", "client"];
    let (tasks, ending) = (names.map(|name| g.held(name)), g.held("meanwhile"));

    g.install_binary();
    g.stop_server();
    g.release("meanwhile");
    ending.wait_until_gone();
    g.start_server_with(&options);
    assert!(tasks.iter().all(|task| task.is_alive()));
    g.ends(&meanwhile, Succeeded);
    g.ok(&format!("exec {plain} -- true"));

    for name in names {
        g.release(name);
    }
    g.ends(&plain, Failed);
    assert_eq!(g.replica(&plain).latest.exit_code, Some(7));
    assert_eq!(g.ok(&format!("logs {plain}")).text(), "before\nafter\n");
    for job in [&pod, &array, &helped, &follower] {
        g.ends(job, Succeeded);
    }
    assert_eq!(g.ok(&format!("logs {follower}")).text(), "captured\n");
    assert_eq!(g.lines("ran"), Vec::from_iter((0..20).map(|index| index.to_string())));
    for name in ["plain", "pod", "meanwhile", "helper", "client"] {
        assert_eq!(g.lines(&format!("{name}.pids")).len(), 1, "{name} ran again");
    }
    g.ok("server backup backup");
    g.stop_server();
}

#[test]
#[ignore = "needs a build of the last release"]
fn tasks_outlive_an_upgrade_and_the_release_then_refuses_the_store_and_its_backup() {
    let mut g = Sandbox::without_server();
    upgrade_under_running_tasks(&mut g, "");

    install_release(&mut g);
    let before = store_files(&g);
    for command in ["serve", "server repair"] {
        g.run(command).exits(3).mentions(&["format 2", "reads up to format 1"]);
    }
    assert!(store_files(&g) == before);
    fs::remove_dir_all(&g.home).unwrap();
    g.run("server restore backup").exits(3).mentions(&["newer ganger"]);
}

#[test]
#[ignore = "needs etcd, and a build of the last release"]
fn tasks_outlive_an_upgrade_on_etcd_and_the_release_then_refuses_the_store() {
    let _etcd = LoneEtcd::start();
    let mut g = Sandbox::without_server();
    upgrade_under_running_tasks(&mut g, LoneEtcd::STORE);

    install_release(&mut g);
    g.run(&format!("serve {}", LoneEtcd::STORE)).exits(3).mentions(&["reads up to format 1"]);
}

#[test]
#[ignore = "needs a build of the last release"]
fn a_backup_taken_before_the_first_start_leads_back_to_the_release() {
    let mut g = Sandbox::without_server();
    install_release(&mut g);
    g.start_server();
    g.ok("run --name kept -- true");
    g.stop_server();

    g.install_binary();
    g.ok("server repair").mentions(&["intact"]);
    g.ok("server backup backup");

    install_release(&mut g);
    fs::remove_dir_all(&g.home).unwrap();
    g.ok("server restore backup");
    g.start_server();
    assert_eq!(g.state("kept"), Succeeded);
}

#[test]
#[ignore = "needs a build of the last release, which $GANGER_TEST_RELEASED names"]
fn what_was_stored_keeps_its_shell_until_its_file_is_applied_again() {
    let mut g = Sandbox::without_server();
    install_release(&mut g);
    g.start_server_with(SERVER);
    let waiting = g.submit("{suspended: true, tasks: {t: 'false; false | true'}}");
    g.write(
        "stored.yaml",
        "{kind: template, name: lax, tasks: {t: 'false; true'}}\n---\n\
         {name: nightly, schedule: '0 0 1 1 *', tasks: {t: 'false; true'}}\n---\n\
         {kind: service, name: web, run: 'false; sh hold web'}",
    );
    g.ok("apply --wait stored.yaml");
    g.install_binary();
    g.stop_server();
    g.start_server_with(SERVER);

    g.ok(&format!("resume {waiting}"));
    g.ends(&waiting, Succeeded);
    g.ok("trigger --wait lax");
    g.ok("trigger --wait nightly");
    g.ok("scale web 2");
    g.all_held("web", 2);

    g.write("stored.yaml", "{kind: template, name: lax, tasks: {t: 'false; true'}}");
    g.ok("apply stored.yaml");
    g.run("trigger --wait lax").exits(1);
}
