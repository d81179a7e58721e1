//! Placement on Node objects that have no kubelet. Kubernetes' scheduler binds pods to them, and
//! nothing runs. Every other test would see these nodes, so the cases share one turn alone.

mod fleet;
mod generated;

use serde_json::{Value, json};

use self::fleet::{Fleet, bare_node, nodes_of, template};
use super::{
    obstacles::waits_for,
    placement::{REQUIRED, among, batch, gang, placeholders},
    rig::{Namespace, Rig, kubeconfig, wait_long},
};
use crate::{harness::wait_until, manifests::manifest};

const NODES: usize = 24;

#[test]
#[ignore = "needs Kubernetes"]
fn pods_go_wherever_kubernetes_would_put_them() {
    let fleet = Fleet::new(Rig::with(Namespace::alone(), &kubeconfig(), ""));
    let nodes = (0..NODES).map(|number| {
        let mut node = bare_node(&format!("bare-{number:02}"), "plain");
        node["metadata"]["labels"]["rack"] = (number % 8).to_string().into();
        node
    });
    fleet.add_nodes(nodes.collect());

    a_local_volume_is_found_at_the_first_try(&fleet);
    a_gang_keeps_to_one_rack(&fleet);
    a_gang_gets_a_device_for_each_member(&fleet);
    a_native_placement_holds_for_a_pod_that_is_not_pinned(&fleet);
    a_taint_is_named_and_a_new_node_is_used(&fleet);
    generated::no_pod_is_starved(&fleet);
    a_gang_is_placed_by_the_size_that_a_limit_range_gives_it(&fleet);
}

fn add_claim(fleet: &Fleet, name: &str, nodes: &[&str]) {
    let there = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": nodes});
    let common = json!({"accessModes": ["ReadWriteMany"], "storageClassName": "local"});
    let mut volume = manifest("v1", "PersistentVolume", common.clone());
    volume["metadata"]["name"] = format!("bare-{name}").into();
    volume["spec"]["capacity"] = json!({"storage": "1Gi"});
    volume["spec"]["local"] = json!({"path": "/mnt/disk"});
    volume["spec"]["nodeAffinity"] =
        json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [there]}]}});
    let mut claim = manifest("v1", "PersistentVolumeClaim", common);
    claim["metadata"]["name"] = name.into();
    claim["spec"]["volumeName"] = volume["metadata"]["name"].clone();
    claim["spec"]["resources"] = json!({"requests": {"storage": "1Gi"}});
    fleet.create(vec![volume, claim]);
    fleet.namespace.kubectl(&format!("wait pvc/{name} --for jsonpath={{.status.phase}}=Bound"));
}

fn a_local_volume_is_found_at_the_first_try(fleet: &Fleet) {
    add_claim(fleet, "data", &["bare-20"]);
    let mut template = template("plain");
    template["spec"]["volumes"] =
        json!([{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}]);
    let job = fleet.submit(&batch("volume", 1, &template).to_string());
    assert_eq!(fleet.wait_until_bound(&job, 1), ["bare-20"]);
    assert!(!fleet.ok(&format!("events {job}")).text().contains("did not place"));
}

fn a_gang_keeps_to_one_rack(fleet: &Fleet) {
    let mut template = template("plain");
    let (in_rack, labels) = among("rack", "rack");
    let (on_node, _) = among("rack", "kubernetes.io/hostname");
    template["metadata"] = json!({"labels": labels});
    template["spec"]["affinity"] =
        json!({"podAffinity": {REQUIRED: [in_rack]}, "podAntiAffinity": {REQUIRED: [on_node]}});
    let job = fleet.submit(&gang("rack", 3, &template).to_string());
    let number = |node: &String| node["bare-".len()..].parse::<usize>().unwrap();
    let nodes: Vec<_> = fleet.wait_until_bound(&job, 3).iter().map(number).collect();
    assert_eq!(nodes, [nodes[0], nodes[0] + 8, nodes[0] + 16]);
}

fn a_gang_gets_a_device_for_each_member(fleet: &Fleet) {
    let object = |kind: &str, name: &str, spec: Value| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let slice = |node: &str| {
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": "bare.example.com", "nodeName": node, "pool": pool, "devices": [{"name": "one"}]});
        object("ResourceSlice", node, spec)
    };
    let request = json!({"name": "one", "exactly": {"deviceClassName": "bare"}});
    fleet.create(vec![
        object("DeviceClass", "bare", json!({})),
        slice("bare-07"),
        slice("bare-19"),
        object(
            "ResourceClaimTemplate",
            "one",
            json!({"spec": {"devices": {"requests": [request]}}}),
        ),
    ]);
    let mut template = template("plain");
    template["spec"]["resourceClaims"] =
        json!([{"name": "one", "resourceClaimTemplateName": "one"}]);
    let job = fleet.submit(&gang("devices", 2, &template).to_string());
    assert_eq!(fleet.wait_until_bound(&job, 2), ["bare-07", "bare-19"]);
}

fn a_native_placement_holds_for_a_pod_that_is_not_pinned(fleet: &Fleet) {
    add_claim(fleet, "shared", &["bare-03", "bare-04", "bare-11", "bare-12", "bare-19"]);
    let placement = json!({
        "selector": {"rack": "3"}, "avoid": ["bare-11"], "one_per_node": true, "tolerate": ["*"],
    });
    let mounts = json!([{"at": "/data", "folder": "shared", "lasts": "forever"}]);
    let job = fleet.start(
        "true",
        json!({"image": "busybox", "replicas": 2, "placement": placement, "mounts": mounts}),
    );
    assert_eq!(fleet.wait_until_bound(&job, 2), ["bare-03", "bare-19"]);
}

/// The test plays the autoscaler, for a job that waits in Ganger and for a gang that backs off.
fn a_taint_is_named_and_a_new_node_is_used(fleet: &Fleet) {
    let mut tainted = bare_node("bare-tainted", "scarce");
    let taint = json!({"key": "special", "value": "yes", "effect": "NoSchedule"});
    tainted["spec"]["taints"].as_array_mut().unwrap().push(taint);
    fleet.add_nodes(vec![tainted]);
    let mut template = template("scarce");
    let job = fleet.submit(&batch("scarce", 1, &template).to_string());
    waits_for(
        fleet,
        &job,
        "unschedulable",
        &["waits for", "special=yes:NoSchedule of bare-tainted"],
    );
    wait_until("a placeholder", || placeholders(&fleet.namespace, &job).len() == 1);
    fleet.add_nodes(vec![bare_node("bare-new-1", "scarce")]);
    assert_eq!(fleet.wait_until_bound(&job, 1), ["bare-new-1"]);

    template["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    let job = fleet.submit(&gang("ports", 2, &template).to_string());
    waits_for(fleet, &job, "not_placed", &["didn't have free ports"]);
    wait_long("the gang to give its node back, and ask for two", || {
        nodes_of(&fleet.pods(), "ganger.dev/job", &job).is_empty()
            && placeholders(&fleet.namespace, &job).len() == 2
    });
    fleet.add_nodes(vec![bare_node("bare-new-2", "scarce")]);
    assert_eq!(fleet.wait_until_bound(&job, 2), ["bare-new-1", "bare-new-2"]);
}

fn a_gang_is_placed_by_the_size_that_a_limit_range_gives_it(fleet: &Fleet) {
    fleet.add_nodes(vec![bare_node("bare-pair-1", "pair"), bare_node("bare-pair-2", "pair")]);
    let default = json!({"type": "Container", "defaultRequest": {"memory": "5Gi"}});
    fleet.create(vec![manifest("v1", "LimitRange", json!({"limits": [default]}))]);
    wait_until("the default to be in force", || {
        let probe = "run probe --image busybox --dry-run=server -o jsonpath={..requests.memory}";
        fleet.namespace.kubectl(probe).text() == "5Gi"
    });
    let job = fleet.submit(&gang("pair", 2, &template("pair")).to_string());
    assert_eq!(fleet.wait_until_bound(&job, 2), ["bare-pair-1", "bare-pair-2"]);
}
