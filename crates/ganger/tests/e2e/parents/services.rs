//! Services, with real processes.

use std::{collections::BTreeSet, fs};

use ganger_api::{JobState, Outcome};
use serde_json::Value;

use super::receiver::Receiver;
use crate::harness::{Sandbox, assert_reason, wait_until};

/// Its instances are ready unless there is a file called `unready-VERSION`.
fn service(version: &str, more: &str) -> String {
    format!(
        "kind: service\nready: {{run: 'test ! -e unready-{version}'}}\n{more}\n\
         run: echo {version}-$GANGER_INDEX $PORT; echo {version}-$GANGER_INDEX >> trace; exec sh hold {version}-$GANGER_INDEX"
    )
}

fn outcome(g: &Sandbox) -> Option<Outcome> {
    g.parent("web").service.unwrap().operation.unwrap().outcome
}

#[test]
fn instances_have_stable_indexes_and_ports_of_their_own_and_outlast_the_server() {
    let g = Sandbox::new();
    g.apply("--wait", &service("a", "replicas: 2")).exits(0).mentions(&["service web created"]);
    let before = g.instances(2);
    let ports: BTreeSet<_> = before
        .iter()
        .map(|instance| instance.address.as_ref().unwrap().rsplit_once(':').unwrap().1)
        .collect();
    assert_eq!(ports.len(), 2);
    let victim = g.held("a-1");
    g.held("a-0");
    wait_until("their output", || g.ok("logs web").text().lines().count() == 2);
    g.ok("logs web").mentions(&["web[0] | a-0", "web[1] | a-1"]).mentions(&Vec::from_iter(ports));
    let follower = g.spawn("logs -f web 1");
    follower.wait_for_output("a-1");
    g.apply("--wait", &service("a", "replicas: 2")).exits(0).mentions(&["unchanged"]);

    g.while_server_is_dead(|| victim.kill());
    g.held("a-1");
    wait_until("the replacement's output", || follower.output().matches("a-1").count() == 2);
    let after = g.instances(2);
    assert_eq!((after[0].job, after[1].index), (before[0].job, 1));
    assert_eq!(g.sorted_lines("trace"), ["a-0", "a-1", "a-1"]);
    assert_eq!(g.ok("ls --json").json::<Vec<Value>>().len(), 1);
    g.run("submit --name web -- true").exits(2).mentions(&["belongs to a service"]);
    g.run(&format!("suspend {}", after[0].job)).exits(2).mentions(&["its service"]);

    let survivor = g.held("a-0");
    g.ok("rm web");
    assert!(!survivor.is_alive());
    follower.finish().exits(0);
    g.assert_nothing_is_reserved();
}

#[test]
fn a_deploy_that_fails_or_is_overdue_rolls_back_and_one_that_succeeded_can_be() {
    let g = Sandbox::new();
    g.apply("--wait", &service("a", "")).exits(0);
    let first = g.held("a-0");
    g.apply("--wait", "{kind: service, run: 'echo no good >&2; exit 3', ready: {run: 'false'}}")
        .exits(1)
        .mentions(&["code 3", "no good", "revision 1 stays"]);
    g.write("unready-b", "");
    g.apply("--wait", &service("b", "deploy: {timeout: 300ms}")).exits(1);
    assert_eq!((outcome(&g), g.parent("web").revision), (Some(Outcome::Overdue), 1));
    assert!(first.is_alive());

    g.apply("--wait", &service("c", "")).exits(0);
    assert!(!first.is_alive());
    g.ok("rollback --wait web");
    wait_until("the first revision to run again", || g.lines("a-0.pids").len() == 2);
    g.ok("revisions web").mentions(&["failed", "overdue", "active, a copy of 1"]);
}

#[test]
fn a_canary_waits_for_its_promotion() {
    let g = Sandbox::new();
    g.apply("--wait", &service("a", "replicas: 3")).exits(0);
    g.apply("", &service("b", "replicas: 3\ndeploy: {strategy: canary}")).exits(0);
    wait_until("the hold", || g.parent("web").job.why.reason.as_deref() == Some("canary"));
    assert_eq!(Vec::from_iter(g.instances(3).iter().map(|instance| instance.revision)), [2, 1, 1]);
    g.run("bounce web").exits(2).mentions(&["deploy of revision 2 is under way"]);
    g.ok("promote --wait web");
    assert!(g.instances(3).iter().all(|instance| instance.revision == 2));
}

#[test]
fn a_bounce_is_waited_for_across_a_crash_and_can_be_cancelled() {
    let g = Sandbox::new();
    g.apply("--wait", &service("a", "")).exits(0);
    let old = g.held("a-0");
    g.write("unready-a", "");
    g.ok("bounce web");
    g.run("cancel --wait web").exits(0).mentions(&["the bounce was cancelled"]);
    assert!(old.is_alive() && g.instances(1).len() == 1);

    let bounce = g.spawn("bounce --wait web");
    bounce.wait_for_output("began");
    g.crash_and_restart_server();
    assert!(old.is_alive());
    fs::remove_file(g.path("unready-a")).unwrap();
    bounce.finish().exits(0);
    assert!(!old.is_alive());
}

#[test]
fn a_crash_loop_is_reported_and_cleared_and_a_dead_instance_is_replaced() {
    let g = Sandbox::new();
    let yaml = "{kind: service, run: 'test -e mended && exec sh hold t', backoff: 10ms, ready: {run: 'test -s t.pids'},\
                live: {run: 'test ! -e sick', every: 20ms, failures: 2}}";
    g.apply("--wait", yaml).exits(1);
    wait_until("the crash loop", || g.history("web").contains(&"crash_loop".into()));
    assert_reason(&g.parent("web").job.why, "crash_loop", &["code 1"]);
    g.write("mended", "");
    g.instances(1);
    g.ok("retry web");
    assert_eq!(g.parent("web").job.why.reason, None);

    let process = g.held("t");
    g.write("sick", "");
    process.wait_until_gone();
    wait_until("the cause", || g.ok("events web").text().contains("liveness"));
}

#[test]
fn a_scale_and_a_suspend_undo_themselves() {
    let g = Sandbox::new();
    g.apply("--wait", &service("a", "")).exits(0);
    g.ok("scale web 3");
    g.instances(3);
    g.ok("scale web 0 --for 100ms").mentions(&["service web"]);
    wait_until("the undoing", || {
        g.history("web").iter().filter(|kind| *kind == "scaled").count() == 3
    });
    g.instances(3);
    g.ok("suspend web");
    assert_eq!(g.parent("web").job.state, JobState::Suspended);
    g.assert_nothing_is_reserved();
    g.ok("suspend web --for 100ms");
    g.instances(3);
    g.run(&format!("suspend {} --for 1h", g.submit_with("-- true"))).exits(2);
}

#[test]
fn an_http_balancer_is_asked_until_it_agrees() {
    let (g, balancer) = (Sandbox::new(), Receiver::new(500));
    g.apply("", &service("a", &format!("balancer: {{http: '{}/lb', drain: 0s}}", balancer.url)))
        .exits(0);
    wait_until("the refusal to show", || g.ok("why web").text().contains("500"));
    balancer.answer_with(200);
    g.ok("wait web");
    let old = g.instances(1).remove(0).address.unwrap();
    g.ok("bounce --wait web");
    let new = g.instances(1).remove(0).address.unwrap();
    g.ok("rm web");
    let calls = balancer
        .accepted(4)
        .into_iter()
        .map(|post| serde_json::from_str::<Value>(&post.body).unwrap());
    let calls: Vec<_> = calls
        .map(|entry| {
            format!(
                "{} {} {}",
                entry["action"],
                entry["address"],
                entry["members"].as_array().unwrap().len()
            )
        })
        .collect();
    assert_eq!(
        calls,
        [
            format!(r#""add" "{old}" 1"#),
            format!(r#""add" "{new}" 2"#),
            format!(r#""remove" "{old}" 1"#),
            format!(r#""remove" "{new}" 0"#)
        ]
    );
}

#[test]
fn no_process_of_a_hook_outlives_the_server() {
    let g = Sandbox::new();
    g.apply("", &service("a", "balancer: {run: 'sh hold hook; true', drain: 0s}")).exits(0);
    let hook = g.held("hook");
    g.kill_server();
    hook.wait_until_gone();
    g.release("hook");
    g.start_server();
    g.ok("wait web");
}

#[test]
fn an_admin_can_freeze_launches_and_disable_an_action() {
    let g = Sandbox::new();
    g.apply("--wait", &service("a", "priority: 5")).exits(0);
    g.ok("admin freeze --below 5 -m 'disk swap'");
    g.ok("admin disable scale -m 'ask ops'");
    g.crash_and_restart_server();
    let job = g.submit_with("-- true");
    assert_reason(&g.why(&job).job.why, "frozen", &["disk swap"]);
    g.run("scale web 2").exits(2).mentions(&["ask ops"]);
    g.ok("bounce --wait web");
    g.ok("admin thaw");
    g.ok(&format!("wait {job}"));
    g.ok("admin enable scale").mentions(&["nothing is"]);
}

#[test]
fn a_bad_service_is_refused_with_its_line_and_applies_nothing() {
    let g = Sandbox::new();
    for (field, words) in [
        ("retries: 2", "cannot have `retries`"),
        ("instances: 2", "did you mean `replicas`"),
        ("deploy: {strategy: rolin}", "use rolling"),
        ("deploy: {promote_after: 1m}", "needs `strategy: canary`"),
        ("balancer: {drain: 1s}", "either `run` or `http`"),
        ("live: {tcp: nope}", "no port `nope`"),
    ] {
        g.apply("", &format!("kind: service\nrun: x\n{field}"))
            .exits(2)
            .mentions(&["web.yaml:3:", words]);
    }
    let two =
        "{kind: service, name: a, run: x}\n---\n{kind: service, name: b, run: x, queue: none}";
    g.apply("", two).exits(2).mentions(&["none"]);
    assert!(g.jobs().is_empty());
}
