//! Somebody deletes the state folder, or a part of it.

use std::fs;

use ganger_api::JobState::Succeeded;

use crate::harness::{Process, Sandbox, assert_mentions, wait_until};

/// `pattern` is expanded by a shell, in the state folder.
fn delete(g: &Sandbox, pattern: &str) {
    g.spawn_script(&format!(r#"cd "$GANGER_HOME" && rm -r {pattern}"#)).finish().exits(0);
}

fn await_warning(g: &Sandbox, words: &str) {
    wait_until("the server to say so", || {
        // A request fails if it arrives just as a rescued store is taken into use.
        g.run("server status").output.contains(words)
    });
}

/// Starts a job that writes, waits to be released, and writes again.
fn start_talker(g: &Sandbox) -> Process {
    g.submit_with("--name talk -- sh -c 'echo before; sh hold t; echo after'");
    wait_until("its first line", || g.ok("logs talk").text() == "before\n");
    g.held("t")
}

#[test]
fn whatever_is_deleted_a_running_task_keeps_its_output_and_is_adopted_after_a_crash() {
    for (pattern, warning) in [
        (r#""$GANGER_HOME""#, "the state folder was deleted"),
        ("./*", "a file of the store was deleted"),
        ("run", "`run`"),
        ("run/keepers/*", "`run`"),
        ("run/keepers/*.sock", "`run`"),
        ("logs", "the log folder was deleted"),
        ("socket", "a socket was deleted"),
        ("server.lock socket", "lock was deleted"),
        ("store.db-wal", "a file of the store was deleted"),
    ] {
        let g = Sandbox::new();
        g.ok("run --name earlier -- true");
        let task = start_talker(&g);
        g.crash_and_restart_server();
        let server = g.server().pid;
        delete(&g, pattern);
        await_warning(&g, warning);
        assert_eq!(g.server().pid, server, "{pattern}");
        assert_mentions(&g.server_output(), &[warning]);
        g.ok("server status").mentions(&[warning]);
        assert_eq!(g.ok("run --name later -- echo new").text(), "new\n", "{pattern}");

        g.crash_and_restart_server();
        assert!(task.is_alive(), "{pattern}");
        g.release("t");
        for job in ["earlier", "talk", "later"] {
            g.ends(job, Succeeded);
        }
        assert_eq!(g.lines("t.pids").len(), 1, "{pattern}");
        assert_eq!(g.ok("logs talk").text(), "before\nafter\n", "{pattern}");
    }
}

#[test]
fn a_command_that_comes_at_once_starts_no_second_server() {
    let g = Sandbox::without_server();
    start_talker(&g);
    let server = g.server().pid;
    g.spawn_script(r#"rm -r "$GANGER_HOME" && GANGER_HOME="$GANGER_HOME/" "$0" ls"#)
        .finish()
        .exits(0)
        .mentions(&["talk"]);
    assert_eq!(g.server().pid, server);
    await_warning(&g, "the state folder was deleted");
    assert_mentions(
        &fs::read_to_string(g.home.join("server.log")).unwrap(),
        &["the state folder was deleted"],
    );
}

#[test]
fn a_follower_goes_on_and_a_log_that_is_gone_is_said_to_be() {
    let g = Sandbox::new();
    g.ok("run --name earlier -- echo words");
    start_talker(&g);
    let follower = g.spawn("logs -f talk");
    follower.wait_for_output("before");
    delete(&g, "logs");
    await_warning(&g, "the log folder was deleted");
    g.release("t");
    assert_eq!(follower.finish().exits(0).text(), "before\nafter\n");
    assert_eq!(g.ok("logs earlier").mentions(&["has been deleted"]).text(), "");
}

#[test]
fn an_attempt_whose_files_go_while_no_server_runs_is_ended_before_it_is_replaced() {
    for pattern in ["run", "run/keepers/*", "--force nothing; mv run run.old"] {
        let g = Sandbox::new();
        let look_for_earlier =
            "for pid in $(cat t.pids); do grep -qs hold /proc/$pid/cmdline && touch overlap; done";
        let job = g.submit(&format!("tasks: {{t: '{look_for_earlier}; exec sh hold t'}}"));
        let first = g.held("t");
        g.while_server_is_dead(|| delete(&g, pattern));
        wait_until("the second attempt", || g.lines("t.pids").len() == 2);
        assert!(!first.is_alive() && !g.path("overlap").exists(), "{pattern}");
        g.release("t");
        g.ends(&job, Succeeded);
    }
}

#[test]
fn a_keeper_whose_socket_goes_while_no_server_runs_is_adopted() {
    let g = Sandbox::new();
    let task = start_talker(&g);
    g.while_server_is_dead(|| delete(&g, "run/keepers/*.sock"));
    assert!(task.is_alive());
    g.ok("cancel --force --wait talk");
    assert!(!task.is_alive());
}

#[test]
fn an_empty_log_folder_outside_the_state_folder_is_made_again() {
    let g = Sandbox::with_server("--log-dir elsewhere/logs");
    fs::remove_dir(g.path("elsewhere/logs")).unwrap();
    wait_until("the folder to be back", || g.path("elsewhere/logs").exists());
    assert_eq!(g.ok("run -- echo hello").text(), "hello\n");
}
