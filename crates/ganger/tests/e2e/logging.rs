//! The server's own log, and `GANGER_LOG`.

use std::{fs, net::TcpListener};

use serde_json::Value;

use crate::harness::{LoneEtcd, Running, Sandbox, assert_mentions, wait_until};

/// Starts a server in the foreground with `GANGER_LOG` set to `filter`.
fn serve(g: &Sandbox, filter: &str, options: &str) -> Running {
    let mut command = g.command(&format!("serve {options}"));
    let server = Running::start(command.env("GANGER_LOG", filter));
    server.wait_for_output("ready");
    server
}

/// Stops the server, and returns all that it has logged.
fn stop(g: &Sandbox, server: Running) -> String {
    g.ok("server stop");
    String::from_utf8(server.finish().exits(0).stderr).unwrap()
}

/// The level and the message of a line of text, which must begin with a time.
#[track_caller]
fn parse(line: &str) -> (&str, &str) {
    let (time, rest) = line.split_once(' ').unwrap_or_default();
    assert!(time.parse::<jiff::Timestamp>().is_ok(), "no time in {line:?}");
    rest.split_once(": ").unwrap()
}

#[test]
fn by_default_jobs_and_requests_leave_no_line() {
    let g = Sandbox::without_server();
    let server = serve(&g, "", "");
    g.ok("run -- true");
    g.ok("ls");
    let log = stop(&g, server);
    // A machine may give cause for warnings, as when it has no cgroups.
    let lines: Vec<_> = log.lines().map(parse).filter(|(level, _)| *level != "warning").collect();
    assert!(
        matches!(lines[..], [("info", message)] if message.ends_with(" asked to stop the server")),
        "{log}"
    );
}

#[test]
fn debug_shows_the_term_its_steps_and_each_request() {
    let g = Sandbox::without_server();
    let server = serve(&g, "debug", "");
    g.ok("run -- true");
    g.http("GET /v1/jobs/99/why", "");
    g.http("GET /healthz", "");
    assert_mentions(
        &stop(&g, server),
        &[
            "debug: term: taking requests",
            "debug: term: step{inputs=",
            "}: committed changes=",
            " effects=1 duration=",
            "debug: request{method=POST route=/v1/jobs}: answered status=200 duration=",
            "debug: request{method=GET route=/v1/jobs/{job}/why}: answered status=404",
            "debug: request{method=GET route=/healthz}: answered status=200",
            "debug: term: ended",
        ],
    );
}

#[test]
fn a_filter_for_one_source_leaves_the_others_as_they_were() {
    let g = Sandbox::without_server();
    let server = serve(&g, "server::listener=debug", "");
    let log = stop(&g, server);
    assert_mentions(&log, &["answered status=200", "asked to stop the server"]);
    assert!(!log.contains("committed"), "{log}");
}

#[test]
fn json_lines_have_the_same_four_fields_at_any_level() {
    let g = Sandbox::without_server();
    let server = serve(&g, "debug", "--json");
    g.ok("run -- true");
    let log = stop(&g, server);
    for line in log.lines() {
        let line: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        assert_eq!(line.len(), 4, "{line:?}");
        for field in ["time", "level", "source", "message"] {
            assert!(line[field].is_string(), "{line:?}");
        }
    }
    assert_mentions(&log, &[r#""level":"debug""#, r#""level":"info""#, r#""source":"server::"#]);
}

#[test]
fn a_bad_filter_is_reported_on_one_line_and_silences_nothing() {
    let g = Sandbox::without_server();
    let server = serve(&g, "de\ngub", "");
    let log = stop(&g, server);
    let warning = r#"warning: $GANGER_LOG is ignored: "de\ngub" is not a level"#;
    assert_mentions(&log, &[warning, "asked to stop the server"]);
    assert!(log.lines().all(|line| parse(line).0 != "debug"), "{log}");
}

#[test]
fn text_in_a_message_cannot_forge_a_line() {
    let g = Sandbox::without_server();
    let folder = g.path("a\n2030-01-01T00:00:00Z info: forged\u{1b}[2J");
    let server = serve(&g, "", &format!("--log-dir '{}/logs'", folder.display()));

    // A file is in the way of the deleted log folder, so a warning quotes the folder's path.
    fs::rename(&folder, g.path("moved")).unwrap();
    fs::write(&folder, "").unwrap();
    fs::remove_dir_all(g.path("moved")).unwrap();
    server.wait_for_output("cannot put back");

    let log = stop(&g, server);
    assert_mentions(&log, &[r"a\n2030-01-01T00:00:00Z info: forged\u{1b}[2J/logs"]);
    assert!(!log.contains("\n2030-01-01T00:00:00Z"), "{log}");
}

#[test]
fn no_secret_is_logged_even_at_trace() {
    let g = Sandbox::without_server();
    let server = serve(&g, "trace", "--listen 127.0.0.1:0");
    let user = g.user("ann", "--role admin");

    // This receiver hangs up on each call.
    let receiver = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hidden-path?hidden-query", receiver.local_addr().unwrap());
    let signing_secret = g.ok(&format!("webhook add ops {url}")).text().trim_end().to_owned();

    let mut run = g.command("run -- sh -c 'test -n \"$PASSWORD\" # hidden-argument'");
    run.env("GANGER_LOG", "trace").env("PASSWORD", "hidden-variable");
    let local_client = Running::start(&mut run).finish().exits(0);
    let remote_client =
        Running::start(user.command("ls").env("GANGER_LOG", "trace")).finish().exits(0);
    drop(receiver.accept().unwrap());
    wait_until("the webhook to fail", || server.output().contains("the webhook ops failed"));
    drop(receiver);

    assert_eq!(user.http("GET /v1/jobs/hidden-name/why?hidden-query").0, 404);
    assert_eq!(user.http("GET /hidden-route").0, 404);
    assert_eq!(user.http_with("GET /v1/jobs", "Authorization: Bearer hidden-token").0, 401);

    let mut log = stop(&g, server);
    for client in [local_client, remote_client] {
        log += &String::from_utf8_lossy(&client.stderr);
    }
    assert_mentions(&log, &["webhook{name=ops}: posted", "answered status=401"]);
    for secret in ["hidden-", &user.secret, &signing_secret] {
        assert!(!log.contains(secret), "{secret} is in:\n{log}");
    }
}

#[test]
fn a_call_to_a_balancer_shows_neither_its_command_nor_its_output() {
    let g = Sandbox::without_server();
    let server = serve(&g, "debug", "");
    let hook = "echo hidden >&2; test -e called && exit; touch called; false";
    let balancer = format!("balancer: {{run: '{hook}', drain: 0s}}");
    g.write(
        "web.yaml",
        format!("kind: service\nrun: sleep 600\nready: {{run: 'true'}}\n{balancer}"),
    );
    g.ok("apply --wait web.yaml");
    g.ok("rm web");
    let log = stop(&g, server);
    assert_mentions(&log, &[" action=add index=0}: called succeeded=false", "succeeded=true"]);
    assert!(!log.contains("hidden"), "{log}");
}

#[test]
#[ignore = "needs etcd"]
fn elections_and_forwarding_show_and_the_controllers_secrets_do_not() {
    let etcd = LoneEtcd::start();
    etcd.require_password("hidden-password");
    let [leader, follower] = [Sandbox::without_server(), Sandbox::without_server()];
    let [leading, following] = [&leader, &follower].map(|g| {
        g.write("password", "hidden-password");
        let options = format!(
            "{} {} --listen 127.0.0.1:0 --etcd-user root --etcd-password-file password",
            g.empty_cluster(),
            LoneEtcd::STORE
        );
        serve(g, "trace", &options)
    });
    let user = follower.user("ann", "--role admin");
    user.ok("ls");

    let of_follower = stop(&follower, following);
    assert_mentions(&of_follower, &["info: following ", "}: the leader answered status=200"]);
    let of_leader = stop(&leader, leading);
    assert_mentions(&of_leader, &["debug: election: campaigned won=true", "info: leading "]);
    for line in of_leader.lines().chain(of_follower.lines()) {
        // A token and the controllers' own secret both are this prefix and 64 digits.
        let has_secret = line
            .split("ganger_")
            .skip(1)
            .any(|rest| rest.chars().take_while(char::is_ascii_hexdigit).count() == 64);
        assert!(!has_secret && !line.contains("hidden-"), "{line}");
    }
}
