//! What each role may see and do.

use std::{collections::BTreeSet, fs};

use ganger_api::{
    Event, Job,
    JobState::{Cancelled, Failed},
    Token,
};
use serde_json::{Value, json};

use super::listening;
use crate::harness::{Sandbox, User, assert_mentions, wait_until};

const CLASS: &str = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, \
                        metadata: {name: urgent}, value: 7, description: top-secret}";

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Who {
    Anybody,
    Viewer,
    Submitter,
    Owner,
    Admin,
    /// No token will do.
    Attempt,
}

/// The least that each route asks for. A new route fails the test until it is added here.
const ROUTES: [(Who, &[&str]); 6] = [
    (Who::Attempt, &["POST /v1/team"]),
    (Who::Anybody, &["GET /healthz", "GET /readyz"]),
    (
        Who::Viewer,
        &[
            "GET /openapi.json",
            "GET /metrics",
            "GET /v1/server",
            "GET /v1/identity",
            "GET /v1/load",
            "GET /v1/top",
            "GET /v1/briefs",
            "GET /v1/jobs",
            "GET /v1/jobs/{job}",
            "GET /v1/jobs/{job}/why",
            "GET /v1/jobs/{job}/attempts",
            "GET /v1/jobs/{job}/replicas",
            "GET /v1/jobs/{job}/wait",
            "GET /v1/jobs/{job}/watch",
            "GET /v1/events",
            "GET /v1/queues",
            "GET /v1/usage",
            "GET /v1/definitions",
            "GET /v1/nodes",
            "GET /v1/nodes/{node}/wait",
            "GET /v1/restrictions",
            "GET /v1/standing",
            "GET /v1/standing/{job}",
            "GET /v1/standing/{job}/events",
        ],
    ),
    (
        Who::Submitter,
        &[
            "POST /v1/jobs",
            "POST /v1/apply",
            "GET /v1/snapshots/{digest}",
            "PUT /v1/snapshots/{digest}",
            "DELETE /v1/standing/{job}",
            "POST /v1/standing/{job}/suspend",
            "POST /v1/standing/{job}/resume",
            "POST /v1/standing/{job}/bounce",
            "POST /v1/standing/{job}/scale",
            "POST /v1/standing/{job}/rollback",
            "POST /v1/standing/{job}/promote",
            "POST /v1/standing/{job}/cancel",
            "POST /v1/standing/{job}/retry",
            "POST /v1/standing/{job}/trigger",
        ],
    ),
    (
        Who::Owner,
        &[
            "GET /v1/jobs/{job}/logs",
            "GET /v1/jobs/{job}/spec",
            "GET /v1/jobs/{job}/file",
            "GET /v1/jobs/{job}/outputs",
            "POST /v1/jobs/{job}/cancel",
            "POST /v1/jobs/{job}/suspend",
            "POST /v1/jobs/{job}/requeue",
            "POST /v1/jobs/{job}/resume",
            "POST /v1/jobs/{job}/update",
            "POST /v1/jobs/{job}/exec",
            "POST /v1/jobs/{job}/attach",
            "POST /v1/jobs/{job}/retry",
            "DELETE /v1/jobs/{job}",
        ],
    ),
    (
        Who::Admin,
        &[
            "GET /v1/webhooks",
            "POST /v1/webhooks",
            "DELETE /v1/webhooks/{webhook}",
            "POST /v1/restrictions",
            "DELETE /v1/definitions/{kind}/{name}",
            "DELETE /v1/queues/{queue}",
            "POST /v1/queues/{queue}/pause",
            "POST /v1/queues/{queue}/resume",
            "POST /v1/queues/{queue}/close",
            "POST /v1/queues/{queue}/open",
            "POST /v1/nodes/{node}/cordon",
            "POST /v1/nodes/{node}/uncordon",
            "POST /v1/nodes/{node}/drain",
            "GET /v1/tokens",
            "POST /v1/tokens",
            "DELETE /v1/tokens/{token}",
            "GET /v1/server/backup",
            "POST /v1/server/stop",
        ],
    ),
];

#[test]
fn every_route_lets_in_exactly_the_roles_that_it_should() {
    let g = listening();
    let document: Value = serde_json::from_str(&g.http("GET /openapi.json", "").1).unwrap();
    assert_eq!(document["components"]["securitySchemes"]["token"]["scheme"], "bearer");
    let mut documented = BTreeSet::from(["GET /openapi.json".to_owned()]);
    for (path, item) in document["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        documented.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let routes = || ROUTES.iter().flat_map(|(least, all)| all.iter().map(|route| (*least, *route)));
    assert_eq!(documented, routes().map(|(_, route)| route.to_owned()).collect());

    let users = [
        (Who::Viewer, g.user("vic", "--role viewer")),
        (Who::Submitter, g.user("bob", "--role submitter")),
        (Who::Owner, g.user("ann", "--role submitter")),
        (Who::Admin, g.user("ada", "--role admin")),
    ];
    let owner = &users[2].1;
    let job = owner.ok("run --json -- true").json::<Job>().id.to_string();
    for (least, route) in routes() {
        let request = route.replace("{job}", &job).replace(['{', '}'], "");
        let status = owner.http_with(&request, "X: y").0;
        assert_eq!(status, if least == Who::Anybody { 200 } else { 401 }, "{route}");
        for (who, user) in &users {
            let (status, reply) = user.http(&request);
            let expected: &[u16] = match least {
                Who::Attempt => &[401],
                _ if route.ends_with("/attach") && *who != Who::Owner => &[403],
                _ if *who < least => &[403],
                _ => &[200, 400, 404, 409],
            };
            assert!(expected.contains(&status), "{route} as {who:?}: {status} {reply}");
        }
    }
    wait_until("the server to stop", || g.processes().is_empty());
}

#[test]
fn output_and_items_are_for_the_owner_and_admins() {
    let g = listening();
    let ann = g.user("ann", "--role submitter");
    ann.machine
        .write("job.yaml", "tasks: {t: {each: [top-secret], run: 'echo $GANGER_ITEM; false'}}");
    let job = ann.submit("job.yaml");
    g.ends(&job, Failed);
    let paths = ["", "/replicas", "/wait", "/watch", "/logs"];
    let shown_to = |user: &User| {
        paths.map(|path| user.http(&format!("GET /v1/jobs/{job}{path}")).1.contains("top-secret"))
    };
    let (bob, vic) = (g.user("bob", "--role submitter"), g.user("vic", "--role viewer"));
    assert_eq!([shown_to(&ann), shown_to(&g.user("ada", "--role admin"))], [[true; 5]; 2]);
    assert_eq!([shown_to(&bob), shown_to(&vic)], [[false; 5]; 2]);
    for line in ["ls".into(), "events".into(), format!("why {job}"), format!("status {job}")] {
        let seen = vic.ok(&format!("{line} --json")).mentions(&[&format!("\"{job}\"")]);
        assert!(!seen.output.contains("top-secret"), "{line}");
    }
    g.ok("token revoke ann");
    assert_eq!(shown_to(&g.user("ann", "--role viewer")), [false; 5]);

    g.write("class.yaml", CLASS);
    g.ok("apply class.yaml");
    bob.ok("definition ls --json").mentions(&["top-secret"]);
    assert!(!vic.ok("definition ls --json").mentions(&["urgent"]).output.contains("top-secret"));
}

#[test]
fn a_submitter_has_its_own_names_and_the_queues_that_it_was_given() {
    let g = listening();
    g.write("queue.yaml", "{kind: queue, name: lab}");
    g.ok("apply queue.yaml");
    let ann = g.user("ann", "--role submitter --queue lab");
    let bob = g.user("bob", "--role submitter");
    ann.is_refused("submit -- true", &["queue `default`", "lab"]);
    bob.is_refused("submit --queue lab -- true", &["queue `lab`"]);

    let of_ann = ann.submit("--name train --queue lab -- sh hold a");
    bob.is_refused("status train", &["no job named"]);
    let of_bob = bob.submit("--name train -- sh hold b");
    let job: Job = ann.ok("status train --json").json();
    assert_eq!([job.id.to_string(), job.owner.to_string()], [of_ann.as_str(), "ann"]);
    bob.is_refused(&format!("cancel {of_ann}"), &["ann's"]);
    bob.ok("cancel train");
    g.ends(&of_bob, Cancelled);

    g.ok("token revoke ann");
    let ann = g.user("ann", "--role submitter");
    ann.ok("logs train");
    ann.is_refused("cancel train", &["queue `lab`"]);
    g.run("token create vic --role viewer --queue lab").exits(2).mentions(&["only a submitter"]);
    g.run("token create ann --role admin").exits(2).mentions(&["revoke it first"]);
}

#[test]
fn events_and_the_log_say_who_acted_and_no_secret_is_kept() {
    let g = listening();
    let (ann, ada) = (g.user("ann", "--role submitter"), g.user("ada", "--role admin"));
    let job = ann.submit("-- sh hold t");
    g.held("t");
    ada.ok(&format!("suspend {job}"));
    ann.ok(&format!("update {job} --priority 3"));
    ann.ok(&format!("resume {job}"));
    ada.ok(&format!("cancel --wait {job}"));
    ann.ok(&format!("retry {job}"));
    let events = g.ok(&format!("events {job} --json"));
    let events = events.text().lines().map(|line| serde_json::from_str::<Event>(line).unwrap());
    let acts: Vec<_> =
        events.filter_map(|event| Some(format!("{} {}", event.by?, event.kind))).collect();
    let expected = "ann submitted, ada suspended, ann priority_changed, ann resumed, \
                    ada cancel_requested, ann retried";
    assert_eq!(acts.join(", "), expected);
    ann.ok(&format!("events {job}")).mentions(&["job suspended (by ada)"]);

    for line in ["queue pause default", "node cordon local", "token revoke ann"] {
        ada.ok(line);
    }
    let log = g.server_output();
    assert_mentions(&log, &["create the admin token ada", "ada asked to revoke the token ann"]);
    assert_mentions(&log, &["ada asked to pause the queue default", "cordon the node local"]);
    let tokens: Vec<Token> = g.ok("token ls --json").json();
    assert_eq!(tokens.iter().map(|token| token.name.as_str()).collect::<Vec<_>>(), ["ada"]);
    let stored = ["store.db", "store.db-wal"].map(|name| fs::read(g.home.join(name)).unwrap());
    let all = log + &g.ok("token ls --json").output + &String::from_utf8_lossy(&stored.concat());
    assert!(!all.contains(&ada.secret) && !all.contains(&ann.secret));
}

#[test]
fn revoking_a_token_cuts_its_open_requests_and_spares_its_jobs() {
    let g = listening();
    let (ann, ada) = (g.user("ann", "--role submitter"), g.user("ada", "--role admin"));
    let job = ann.submit("-- sh -c 'echo before; sh hold t'");
    let open = [format!("logs -f {job}"), format!("wait {job}"), "events -f".into()];
    let open = open.map(|line| ann.spawn(&line));
    std::iter::zip(&open, ["before", "started", "started"])
        .for_each(|(client, text)| client.wait_for_output(text));

    ada.ok("token revoke ann");
    for client in open {
        client.finish().exits(2).mentions(&["revoked"]);
    }
    assert!(g.held("t").is_alive());
    ada.ok("token revoke ada");
    ada.is_refused("ls", &["revoked"]);
}

#[test]
fn on_kubernetes_a_submitter_gets_only_what_was_granted() {
    let g = Sandbox::without_server();
    g.start_server_with(&format!("{} --listen 127.0.0.1:0", g.empty_cluster()));
    let plain = g.user("bob", "--role submitter");
    let grants = "--namespace lab --namespace other --service-account robot --allow-privileged \
                  --allow-host-paths";
    let trusted = g.user("ann", &format!("--role submitter {grants}"));
    let write = |name: &str, namespace: &str, mut pod: Value| {
        pod["containers"] = json!([{"name": "c", "image": "any", "command": ["true"]}]);
        pod["restartPolicy"] = "Never".into();
        let manifest = json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {"name": "job", "namespace": namespace}, "spec": {"template": {"spec": pod}},
        });
        g.write(name, manifest.to_string());
        g.path(name).display().to_string()
    };
    let ordinary = write("ordinary.json", "lab", json!({"serviceAccountName": "default"}));
    plain.submit(&ordinary);
    plain.is_refused(&format!("submit --shrink {ordinary}"), &["--shrink"]);

    let mut jobs = Vec::new();
    for (namespace, pod, words) in [
        ("other", json!({}), "namespace `other`"),
        ("lab", json!({"serviceAccountName": "robot"}), "service account `robot`"),
        ("lab", json!({"hostPID": true}), "privileged"),
        ("lab", json!({"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}), "host paths"),
    ] {
        let file = write("job.json", namespace, pod);
        plain.is_refused(&format!("submit {file}"), &[words]);
        jobs.push((trusted.submit(&file), words));
    }
    g.ok("token revoke ann");
    let narrowed = g.user("ann", "--role submitter");
    for (job, words) in jobs {
        narrowed.ok(&format!("cancel --wait {job}"));
        narrowed.is_refused(&format!("retry {job}"), &[words]);
    }
}

#[test]
fn a_submitter_applies_and_acts_on_only_its_own_services_and_gives_them_no_balancer() {
    let g = listening();
    let [ann, bob] = ["ann", "bob"].map(|name| g.user(name, "--role submitter"));
    ann.machine.write("web.yaml", "{kind: service, run: x, replicas: 0}");
    let id = ann.ok("apply --json web.yaml").json::<Value>()["id"].as_str().unwrap().to_owned();
    for line in ["bounce ID", "scale ID 1", "suspend ID", "rm ID", "trigger ID"] {
        bob.is_refused(&line.replace("ID", &id), &["ann's"]);
    }
    ann.ok("bounce --wait web");
    ann.machine.write("hook.yaml", "{kind: service, run: x, balancer: {run: x}}");
    ann.is_refused("apply hook.yaml", &["may not", "balancer"]);
    ann.machine.write("queue.yaml", "{kind: queue, name: mine}");
    ann.is_refused("apply queue.yaml", &["may not", "queues"]);
    g.ok(&format!("rm {id}"));
}

#[test]
fn only_its_owner_sees_the_folder_in_a_brief() {
    let g = listening();
    let [ann, bob] = ["ann", "bob"].map(|name| g.user(name, "--role submitter"));
    ann.submit("--at 1h --workdir /private-folder -- true");
    let [own, others] = [ann, bob].map(|user| user.http("GET /v1/briefs").1);
    assert!(own.contains("private-folder"), "{own}");
    assert!(others.contains("ann") && !others.contains("private"), "{others}");
}
