//! Copying a store to a file and back.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use ganger_api::JobState::{Pending, Succeeded};

use crate::harness::{LoneEtcd, Running, Sandbox, User, wait_until};

const LISTEN: &str = "--listen 127.0.0.1:0";

/// Leaves a finished job, a waiting one in a paused queue, and a token.
fn fill(g: &Sandbox) -> User {
    g.ok("run --name done -- echo output");
    g.write("queue.yaml", "{kind: queue, name: lab, paused: true}");
    g.ok("apply queue.yaml");
    g.ok("submit --name waiting --queue lab -- true");
    g.user("ann", "--role admin")
}

#[track_caller]
fn assert_filled(g: &Sandbox, ann: &mut User) {
    assert_eq!([g.state("done"), g.state("waiting")], [Succeeded, Pending]);
    ann.url = g.server().listening.unwrap();
    ann.ok("queue ls").mentions(&["lab", "paused"]);
}

fn backup_of(g: &Sandbox) -> String {
    g.path("backup").display().to_string()
}

#[test]
fn a_backup_of_a_running_server_is_private_and_restores_all_but_logs() {
    let g = Sandbox::with_server(LISTEN);
    let mut ann = fill(&g);
    ann.ok("server backup backup").mentions(&["logs are not in it"]);
    let file = backup_of(&ann.machine);
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let copy = Sandbox::without_server();
    copy.ok(&format!("server restore {file}"));
    copy.start_server_with(LISTEN);
    assert_filled(&copy, &mut ann);
    assert_eq!(copy.ok("logs done").text(), "");
    copy.ok("queue resume lab");
    copy.ends("waiting", Succeeded);
    assert_eq!(copy.submit_with("-- true"), "3");
}

#[test]
fn a_stopped_folder_gives_the_same_backup_and_starts_no_server() {
    let g = Sandbox::with_server(LISTEN);
    fill(&g);
    g.ok("server backup live");
    g.stop_server();
    g.ok("server backup stopped");
    assert!(fs::read(g.path("live")).unwrap() == fs::read(g.path("stopped")).unwrap());
    g.run("server status").exits(3);
}

#[test]
fn a_restore_overwrites_nothing_and_takes_only_a_whole_file() {
    let g = Sandbox::new();
    g.ok("run -- true");
    g.ok("server backup backup");
    g.run("server restore backup").exits(3).mentions(&["a server is running"]);
    g.stop_server();
    g.run("server restore backup").exits(3).mentions(&["not empty"]);

    let (copy, whole) = (Sandbox::without_server(), fs::read(g.path("backup")).unwrap());
    copy.write("cut", &whole[..whole.len() - 1]);
    copy.run("server restore cut").exits(3).mentions(&["cut short"]);
    copy.ok(&format!("server restore {}", backup_of(&g)));
    assert_eq!(copy.jobs().len(), 1);
}

#[test]
fn a_backup_that_fails_leaves_the_last_one() {
    let g = Sandbox::without_server();
    g.write("backup", "the last one");
    g.run("server backup backup").exits(3).mentions(&["no store"]);
    symlink("backup", g.path("link")).unwrap();
    g.run("server backup link").exits(2).mentions(&["not a plain file"]);
    assert_eq!(g.lines("link"), ["the last one"]);
    assert_eq!(fs::read_dir(g.path("")).unwrap().count(), ["backup", "hold", "link"].len());
}

#[test]
fn our_own_secrets_are_not_captured_into_a_backup() {
    let g = Sandbox::new();
    let variables =
        [("GANGER_TOKEN", "sesame"), ("GANGER_ETCD_PASSWORD", "sesame"), ("A", "barley")];
    Running::start(g.command("run -- true").envs(variables)).finish().exits(0);
    g.ok("server backup backup");
    let stored = String::from_utf8_lossy(&fs::read(g.path("backup")).unwrap()).into_owned();
    assert!(stored.contains("barley") && !stored.contains("sesame"));
}

#[test]
fn a_shared_environment_is_stored_once_and_leaves_with_its_last_job() {
    let g = Sandbox::new();
    let secret = "sesame".repeat(1000);
    let run = |seed: &str| {
        let mut command = g.command("run -- sh -c 'echo $SEED ${#SECRET}; exit 1'");
        Running::start(command.env("SECRET", &secret).env("SEED", seed)).finish().exits(1)
    };
    let copies = || {
        g.ok("server backup backup");
        String::from_utf8_lossy(&fs::read(g.path("backup")).unwrap()).matches(&secret).count()
    };
    for seed in ["a", "b", "c"] {
        assert_eq!(run(seed).text(), format!("{seed} 6000\n"));
    }
    assert_eq!(copies(), 1);

    g.ok("rm 1 3");
    g.crash_and_restart_server();
    g.run("retry --wait 2").exits(1);
    assert_eq!(g.ok("logs 2").text(), "b 6000\n");
    g.ok("rm 2");
    wait_until("the secret to be deleted", || copies() == 0);
}

#[test]
#[ignore = "needs etcd"]
fn a_running_task_outlives_its_servers_move_to_etcd() {
    let (_etcd, store) = (LoneEtcd::start(), LoneEtcd::STORE);
    let g = Sandbox::new();
    let job = g.submit_with("-- sh -c 'echo ran >> trace; sh hold t'");
    g.held("t");
    g.stop_server();
    g.ok("server backup backup");
    g.ok(&format!("server restore backup {store}"));
    g.start_server_with(store);
    g.release("t");
    g.ends(&job, Succeeded);
    assert_eq!(g.lines("trace"), ["ran"]);
}

#[test]
#[ignore = "needs etcd"]
fn state_moves_from_sqlite_to_etcd_and_back() {
    let (_etcd, store) = (LoneEtcd::start(), LoneEtcd::STORE);
    let first = Sandbox::with_server(LISTEN);
    let mut ann = fill(&first);
    first.ok("server backup backup");

    let second = Sandbox::without_server();
    let restore = format!("server restore {} {store}", backup_of(&first));
    second.run(&format!("server backup backup {store}")).exits(3).mentions(&["no store"]);
    second.ok(&restore);
    second.start_server_with(&format!("{store} {LISTEN}"));
    assert_filled(&second, &mut ann);
    second.run(&restore).exits(3).mentions(&["a server is using"]);
    second.ok("run --name on-etcd -- true");
    second.ok("server backup backup");
    second.stop_server();
    second.run("server backup direct").exits(3).mentions(&["--store etcd://"]);
    second.ok(&format!("server backup direct {store}"));
    assert!(fs::read(second.path("backup")).unwrap() == fs::read(second.path("direct")).unwrap());

    let third = Sandbox::without_server();
    third.ok(&format!("server restore {}", backup_of(&second)));
    third.start_server_with(LISTEN);
    assert_filled(&third, &mut ann);
    assert_eq!(third.state("on-etcd"), Succeeded);
}
