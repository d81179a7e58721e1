//! Taking over a piece at a time.

use serde_json::{Value, json};

use super::rig::{Operator, installed};
use crate::{
    harness::{Sandbox, wait_until},
    kubernetes::rig::kubectl,
};

#[test]
fn the_operator_needs_a_cluster() {
    Sandbox::without_server().run("serve --operator").exits(2).mentions(&["--engine kubernetes"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn the_cluster_accepts_every_minimal_definition() {
    let g = Sandbox::without_server();
    let mut items = installed(&g, "--crds");
    items.retain(|object| object["kind"] == "CustomResourceDefinition");
    g.write("crds.json", json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    let apply = "apply --server-side --force-conflicts --dry-run=server -o name -f";
    let accepted = kubectl(&format!("{apply} {}", g.path("crds.json").display())).exits(0);
    assert_eq!(accepted.text().lines().count(), 12);
    assert!(installed(&g, "").iter().all(|object| object["kind"] != "CustomResourceDefinition"));
}

#[test]
#[ignore = "needs Kubernetes and upstream's definitions"]
fn a_dry_run_only_reports_and_a_real_one_takes_only_what_it_is_given() {
    let (o, elsewhere) = (Operator::stopped(), Operator::stopped());
    let labelled = |mut job: Value| {
        job["metadata"]["labels"] = json!({"by": "ganger"});
        job
    };
    let mut malformed = labelled(o.volcano(1, "true"));
    malformed["spec"]["minAvailable"] = 5.into();
    o.apply("malformed", malformed);
    o.apply("given", labelled(o.volcano(1, "note up; hold end")));
    o.apply("started", labelled(o.volcano(1, "true")));
    o.patch(
        "vcjob/started --subresource status",
        json!({"status": {"state": {"phase": "Pending"}}}),
    );
    o.apply("unlabelled", o.volcano(1, "true"));
    elsewhere.apply("given", labelled(o.volcano(1, "true")));
    let untouched = || (o.get("vcjob started unlabelled"), elsewhere.get("vcjob"));
    let (all, others) = (o.get("vcjob"), untouched());

    o.start("--operator-label by=ganger --operator-dry-run");
    for report in
        ["given would run", "started would be left", "malformed would fail: spec.minAvailable"]
    {
        wait_until(report, || o.server_output().contains(report));
    }
    assert!(o.jobs().is_empty());
    o.stop_server();
    assert_eq!(o.get("vcjob"), all);

    o.start("--operator-label by=ganger");
    assert_eq!(o.wait_for_phase("vcjob/malformed", "Failed")["state"]["reason"], "Invalid");
    o.witness().wait_for_notes(1);
    // What it has begun, it sees through.
    o.kubectl("label vcjob given by-");
    o.kubectl("annotate vcjob given ganger.dev/claim-");
    o.stop_server();
    o.start("--operator-label by=nobody");
    o.witness().release("end");
    o.wait_for_phase("vcjob/given", "Completed");
    assert_eq!((untouched(), o.jobs().len()), (others, 1));
}
