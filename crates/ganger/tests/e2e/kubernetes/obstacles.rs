//! What a cluster can put in a pod's way, each shown as what it is.

use ganger_api::JobState::{Failed, Pending, Succeeded};
use serde_json::{Value, json};

use super::rig::{Namespace, Rig, kubeconfig, kubectl};
use crate::{
    harness::{assert_reason, wait_for, wait_until},
    manifests::{manifest, pod},
};

#[track_caller]
pub fn waits_for(g: &Rig, job: &str, code: &str, words: &[&str]) {
    let found = wait_for(&format!("{code} with {words:?}"), || {
        let job = g.why(job).job;
        let message = job.why.message.as_deref().unwrap_or_default();
        let has_words = words.iter().all(|word| message.contains(word));
        (job.why.reason.as_deref() == Some(code) && has_words).then_some(job)
    });
    assert_eq!(found.state, Pending);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_missing_image_is_named_while_the_job_waits_and_then_fails_it() {
    let g = Rig::new();
    let job = g.start("true", json!({"image": "nonesuch", "container": {"pull": "never"}}));
    waits_for(&g, &job, "image_unavailable", &["nonesuch"]);
    assert_reason(&g.ends_clean(&job, Failed).why, "could_not_start", &["image", "nonesuch"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_gang_over_its_quota_starts_no_member_until_all_fit() {
    let g = Rig::new();
    let quota = |pods| json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {"hard": {"pods": pods}}});
    g.namespace.apply(quota(2));
    wait_until("the quota to be in force", || {
        g.namespace.kubectl("get resourcequota q -o jsonpath={.status.used.pods}").text() == "0"
    });
    let job = g.start("note ran", json!({"replicas": 3, "gang": true}));
    waits_for(&g, &job, "quota_exceeded", &["exceeded quota"]);
    wait_until("the gang to be released", || g.namespace.pods().is_empty());
    assert_eq!(g.witness().notes(), [""; 0]);
    g.namespace.apply(quota(3));
    g.ends_clean(&job, Succeeded);
    assert!(g.replicas(&job).iter().all(|replica| replica.attempts == 1));
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_out_of_memory_kill_and_an_eviction_are_called_so() {
    let g = Rig::new();
    let job = g.start("exec tail /dev/zero", json!({"resources": {"memory": "32Mi"}}));
    assert_reason(&g.ends_clean(&job, Failed).why, "out_of_memory", &[]);

    let job = g.start("note up; hold never", json!({"on_lost": "fail"}));
    g.witness().wait_for_notes(1);
    let (namespace, name) = (&g.namespace.name, g.namespace.pods()[0]["metadata"]["name"].clone());
    g.write(
        "eviction",
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
            .to_string(),
    );
    let route = format!("/api/v1/namespaces/{namespace}/pods/{}/eviction", name.as_str().unwrap());
    kubectl(&format!("create --raw {route} -f {}", g.path("eviction").display())).exits(0);
    assert_reason(&g.ends_clean(&job, Failed).why, "evicted", &["Eviction API"]);
}

fn node_names() -> Vec<String> {
    let names = kubectl("get nodes -o jsonpath={.items[*].metadata.name}").exits(0);
    names.text().split(' ').map(str::to_owned).collect()
}

fn other_pod(node: &str, cpu: &str) -> Value {
    let container = json!({"name": "c", "image": "busybox", "command": ["sleep", "1000"], "resources": {"requests": {"cpu": cpu}}});
    let spec =
        json!({"nodeName": node, "terminationGracePeriodSeconds": 1, "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("on-{node}"), "labels": {"on": node}}, "spec": spec})
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_rule_that_only_kubernetes_knows_moves_the_pod_to_another_node() {
    let g = Rig::new();
    for node in node_names() {
        g.namespace.apply(other_pod(&node, "0"));
        let mut template = pod("c", "Never", &g.witness().script("note $NODE"));
        let field = json!({"fieldRef": {"fieldPath": "spec.nodeName"}});
        template["spec"]["containers"][0]["env"] = json!([{"name": "NODE", "valueFrom": field}]);
        let beside = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"on": node}}});
        template["spec"]["affinity"] =
            json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}});
        let job = g.submit(&manifest("batch/v1", "Job", json!({"template": template})).to_string());
        g.ends(&job, Succeeded);
        assert_eq!(g.replica(&job).attempts, 1);
    }
    assert_eq!(g.witness().notes(), node_names());
}

struct Tainted(String);

impl Drop for Tainted {
    fn drop(&mut self) {
        kubectl(&format!("taint node {} special-", self.0));
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn taints_and_other_tenants_are_counted_before_a_pod_is_made() {
    let g = Rig::with(Namespace::alone(), &kubeconfig(), "");
    let mut nodes = node_names();
    let open = nodes.pop().unwrap();
    let _tainted = nodes
        .into_iter()
        .map(Tainted)
        .inspect(|found| {
            kubectl(&format!("taint node {} special=yes:NoSchedule", found.0)).exits(0);
        })
        .collect::<Vec<_>>();
    let cpus = kubectl(&format!("get node {open} -o jsonpath={{.status.allocatable.cpu}}"));
    g.namespace.apply(other_pod(&open, cpus.text()));
    g.crash_and_restart_server();

    let fields = |placement| json!({"resources": {"cpu": 1}, "placement": placement, "env": {"NODE": "$(@node)"}});
    let plain = g.start("note plain-$NODE", fields(json!({})));
    waits_for(&g, &plain, "resources", &["1 cpu"]);
    g.ends(&g.start("true", fields(json!({"tolerate": ["special"]}))), Succeeded);
    let other_effect = g.start("true", fields(json!({"tolerate": ["special:NoExecute"]})));
    waits_for(&g, &other_effect, "resources", &["1 cpu"]);
    g.ok(&format!("cancel --wait {other_effect}"));
    assert_eq!(g.count_events(&plain, "task_started"), 0);
    g.namespace.kubectl(&format!("delete pod on-{open}"));
    g.ends_clean(&plain, Succeeded);
    assert_eq!(g.witness().notes(), [format!("plain-{open}")]);
}
