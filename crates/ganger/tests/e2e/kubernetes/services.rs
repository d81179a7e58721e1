//! What lasts, on a cluster: services behind their Service, and schedules.

use ganger_api::{Instance, InstanceState, JobState::Succeeded, Parent};
use serde_json::{Value, json};

use super::rig::{Rig, wait_long};
use crate::{
    harness::{wait_for, wait_until},
    manifests::{manifest, pod},
};

/// It notes each failed request, and each instance the first time that it answers.
const CLIENT: &str = "until wget -qO- http://web; do sleep 0.2; done; \
    { hold enough; touch /tmp/enough; } & until [ -e /tmp/enough ]; do \
    who=$(wget -qO- http://web 2>&1) || { echo $who; who=failed; }; \
    [ -e /tmp/$who ] || { touch /tmp/$who; note $who; }; sleep 0.05; done";

/// An instance answers `VERSION-JOB`, and drops every connection at SIGTERM.
fn deploy(g: &Rig, options: &str, version: &str) {
    let script =
        format!("echo {version}-$GANGER_JOB > /tmp/index.html; httpd -f -p $PORT -h /tmp & wait");
    let fields = json!({"kind": "service", "replicas": 2, "ready": {"http": "/"}});
    g.write("web.yaml", g.namespace.task(&script, fields).to_string());
    g.ok(&format!("apply {options} web.yaml"));
}

/// Waits until there are just two, both ready, and the client has heard from both.
#[track_caller]
fn serving(g: &Rig, version: &str) -> Vec<Instance> {
    wait_for("two instances to serve", || {
        let all = g.ok("status --json web").json::<Parent>().service.unwrap().instances;
        let is_heard = |instance: &Instance| {
            g.witness().notes().contains(&format!("{version}-{}", instance.job))
        };
        (all.len() == 2
            && all
                .iter()
                .all(|instance| instance.state == InstanceState::Ready && is_heard(instance)))
        .then_some(all)
    })
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_service_fails_no_request_across_a_deploy_a_crash_and_a_bounce() {
    let g = Rig::new();
    deploy(&g, "--wait", "a");
    let front = || {
        g.namespace.kubectl("get services -o jsonpath={.items[*].spec.clusterIP}").text().to_owned()
    };
    let (first_front, client) = (front(), g.start(CLIENT, json!({})));
    let status = g.ok("status web");
    for Instance { job, address, .. } in serving(&g, "a") {
        let found: Value =
            g.namespace.kubectl(&format!("get pods -o json -l ganger.dev/job={job}")).json();
        let expected = format!("{}:20000", found["items"][0]["status"]["podIP"].as_str().unwrap());
        assert!(status.text().contains(&expected), "{}", status.text());
        assert_eq!(address, Some(expected));
    }

    deploy(&g, "", "b");
    wait_until("a new instance to answer", || {
        g.witness().notes().iter().any(|note| note.starts_with("b-"))
    });
    g.crash_and_restart_server();
    g.ok("wait web");
    serving(&g, "b");
    g.ok("bounce --wait web");
    serving(&g, "b");

    g.witness().release("enough");
    g.ends(&client, Succeeded);
    let notes = g.witness().notes();
    assert_eq!(notes.len(), 6, "{notes:?}\n{}", g.ok(&format!("logs {client}")).text());
    assert_eq!(front(), first_front);
    g.ok("rm web");
    assert_eq!(g.namespace.pods().len(), 0);
    wait_long("the Service to go", || {
        g.namespace.kubectl("get services,podtemplates -o name").text().is_empty()
    });
    g.namespace.assert_is_empty();
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_cron_job_is_applied_and_its_runs_overlap() {
    let g = Rig::new();
    let template = pod("c", "Never", &g.witness().script("note $(hostname); hold on"));
    let spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": {"template": template}}});
    g.write("cron.json", manifest("batch/v1", "CronJob", spec).to_string());
    g.ok("apply cron.json");
    let runs = [(); 2].map(|()| g.ok("trigger j").text().trim_end().to_owned());
    g.witness().wait_for_notes(2);
    g.witness().release("on");
    g.ends(&runs[0], Succeeded);
    g.ends_clean(&runs[1], Succeeded);
    for run in runs {
        let notes = g.witness().notes();
        assert!(notes.iter().any(|note| note.starts_with(&format!("j-{run}-"))), "{notes:?}");
    }
}
