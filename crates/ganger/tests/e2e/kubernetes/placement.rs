//! Pods whose rules only Kubernetes knows, on the real nodes.

use ganger_api::{
    JobState::{Cancelled, Failed, Pending, Succeeded},
    Node,
};
use serde_json::{Value, json};

use super::{
    obstacles::waits_for,
    rig::{Namespace, Rig, kubectl, wait_long},
};
use crate::{
    harness::{wait_for, wait_until},
    manifests::{manifest, pod, volcano},
};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const HOSTNAME: &str = "kubernetes.io/hostname";

/// A rule between the pods that have the label `app`, and the label.
pub fn among(app: &str, topology: &str) -> (Value, Value) {
    let labels = json!({"app": app});
    (json!({"topologyKey": topology, "labelSelector": {"matchLabels": labels}}), labels)
}

pub fn gang(name: &str, replicas: u32, template: &Value) -> Value {
    let mut job =
        volcano(json!({"tasks": [{"name": "t", "replicas": replicas, "template": template}]}));
    job["metadata"]["name"] = name.into();
    job
}

pub fn batch(name: &str, replicas: u32, template: &Value) -> Value {
    let spec = json!({"completions": replicas, "parallelism": replicas, "template": template});
    let mut job = manifest("batch/v1", "Job", spec);
    job["metadata"]["name"] = name.into();
    job
}

/// The job's placeholders that an autoscaler would act on.
pub fn placeholders(namespace: &Namespace, job: &str) -> Vec<Value> {
    let is_unschedulable = |pod: &Value| {
        let condition = &pod["status"]["conditions"][0];
        pod["metadata"]["labels"]["ganger.dev/placeholder"] == job
            && pod["spec"]["nodeName"].is_null()
            && condition["type"] == "PodScheduled"
            && condition["status"] == "False"
            && condition["reason"] == "Unschedulable"
    };
    namespace.pods().into_iter().filter(is_unschedulable).collect()
}

/// A pod's template, whose script has the name of its node in `$NODE`.
fn template(g: &Rig, script: &str) -> Value {
    let mut template = pod("c", "Never", &g.witness().script(script));
    let field = json!({"fieldRef": {"fieldPath": "spec.nodeName"}});
    template["spec"]["containers"][0]["env"] = json!([{"name": "NODE", "valueFrom": field}]);
    template
}

fn one_to_a_node(g: &Rig, script: &str) -> Value {
    let mut template = template(g, script);
    let (rule, labels) = among("apart", HOSTNAME);
    template["metadata"] = json!({"labels": labels});
    template["spec"]["affinity"] = json!({"podAntiAffinity": {REQUIRED: [rule]}});
    template
}

#[test]
#[ignore = "needs Kubernetes"]
fn gangs_with_anti_affinity_start_whole_and_one_that_cannot_starts_nothing() {
    let g = Rig::new();
    let submit = |name: &str, replicas, script| {
        g.submit(&gang(name, replicas, &one_to_a_node(&g, script)).to_string())
    };
    // Each needs both nodes, and they are bound at the same time.
    let rivals = [submit("one", 2, "note one-$NODE"), submit("two", 2, "note two-$NODE")];
    for job in &rivals {
        wait_long("a gang to have its turn", || g.state(job).is_final());
        g.ends(job, Succeeded);
    }
    let expected = ["one-node-1", "one-node-2", "two-node-1", "two-node-2"];
    assert_eq!(g.witness().notes(), expected);

    let job = submit("three", 3, "note three");
    waits_for(&g, &job, "not_placed", &["didn't match pod anti-affinity rules"]);
    wait_long("it to give both nodes back, and ask for three", || {
        placeholders(&g.namespace, &job).len() == 3 && g.reserved("pods") == 0.0
    });
    g.ok(&format!("cancel {job}"));
    g.ends_clean(&job, Cancelled);
    assert_eq!(g.witness().notes(), expected);
}

#[test]
#[ignore = "needs Kubernetes"]
fn two_gangs_of_one_job_that_have_a_node_each_both_run() {
    let g = Rig::new();
    // A task that depends on another is a gang of its own.
    let rival = |name: &str| {
        let mut template = one_to_a_node(&g, &format!("note {name}-$NODE"));
        template["spec"]["schedulingGates"] = json!([{"name": "example.com/turn"}]);
        json!({"name": name, "replicas": 2, "dependsOn": {"name": ["first"]}, "template": template})
    };
    let first = json!({"name": "first", "replicas": 1, "template": template(&g, "true")});
    let job = g.submit(&volcano(json!({"tasks": [first, rival("a"), rival("b")]})).to_string());
    let pods_with = |field: &str| {
        let has_it = |pod: &&Value| {
            !pod["spec"][field].is_null() && pod["metadata"]["labels"]["app"] == "apart"
        };
        g.namespace.pods().iter().filter(has_it).count()
    };
    let lift_gates = |pods: [&str; 2]| {
        let lift = json!({"spec": {"schedulingGates": [{"name": "example.com/turn", "$patch": "delete"}]}});
        for pod in pods {
            g.namespace.kubectl(&format!("patch pod {pod} -p '{lift}'"));
        }
    };
    wait_long("all pods to wait at their gates", || pods_with("schedulingGates") == 4);
    lift_gates(["j-a-0", "j-b-0"]);
    wait_long("each gang to have a node", || pods_with("nodeName") == 2);
    lift_gates(["j-a-1", "j-b-1"]);
    wait_long("both gangs to have had their turn", || g.state(&job).is_final());
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["a-node-1", "a-node-2", "b-node-1", "b-node-2"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_bound_member_waits_for_its_gang_across_a_crash_and_under_the_strictest_policy() {
    let g = Rig::new();
    let policy = "pod-security.kubernetes.io/enforce=restricted";
    kubectl(&format!("label namespace {} {policy}", g.namespace.name)).exits(0);
    let mut early = template(&g, "note ran");
    early["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        "readOnlyRootFilesystem": true,
    });
    let mut late = early.clone();
    let tasks = [("allowed", &early), ("forbidden", &template(&g, "true"))]
        .map(|(name, template)| json!({"name": name, "replicas": 1, "template": template}));
    g.ends_clean(&g.submit(&volcano(json!({"tasks": tasks})).to_string()), Failed);

    late["spec"]["schedulingGates"] = json!([{"name": "example.com/late"}]);
    let tasks = [("early", early), ("late", late)]
        .map(|(name, template)| json!({"name": name, "replicas": 1, "template": template}));
    let job = g.submit(&volcano(json!({"tasks": tasks})).to_string());

    wait_until("the early member's kubelet to hold it back", || {
        let about = "involvedObject.name=j-early-0,reason=FailedMount";
        g.namespace.kubectl(&format!("get events --field-selector {about}")).text().contains("gang")
    });
    g.crash_and_restart_server();
    assert_eq!((g.state(&job), g.witness().notes()), (Pending, vec![]));
    let lift = json!({"spec": {"schedulingGates": null}});
    g.namespace.kubectl(&format!("patch pod j-late-0 --type merge -p '{lift}'"));
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["ran"; 2]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_spread_holds_a_preference_counts_and_so_does_a_cordon_that_only_ganger_knows() {
    let g = Rig::new();
    let mut spread = template(&g, "note spread-$NODE; hold on");
    let (mut rule, labels) = among("spread", HOSTNAME);
    rule["maxSkew"] = 1.into();
    rule["whenUnsatisfiable"] = "DoNotSchedule".into();
    spread["metadata"] = json!({"labels": labels});
    spread["spec"]["topologySpreadConstraints"] = json!([rule]);
    let job = g.submit(&batch("spread", 4, &spread).to_string());
    g.witness().wait_for_notes(4);
    wait_until("Ganger to count the pods where they are", || {
        let nodes: Vec<Node> = g.ok("node ls --json").json();
        nodes.iter().all(|node| node.attempts == 2)
    });
    g.witness().release("on");

    let preferring = |name: &str, node: &str| {
        let mut template = template(&g, &format!("note {name}-$NODE"));
        let there =
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
        let rules = json!([{"weight": 100, "preference": there}]);
        template["spec"]["affinity"] =
            json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": rules}});
        g.submit(&batch(name, 1, &template).to_string())
    };
    for job in [job, preferring("first", "node-1"), preferring("second", "node-2")] {
        g.ends(&job, Succeeded);
    }
    g.ok("node cordon node-2");
    g.ends_clean(&preferring("cordoned", "node-2"), Succeeded);
    let notes = g.witness().notes();
    assert_eq!(notes[..3], ["cordoned-node-1", "first-node-1", "second-node-2"]);
    assert_eq!(notes[3..], ["spread-node-1", "spread-node-1", "spread-node-2", "spread-node-2"]);

    // The cordoned node has none of these pods, so the other may have only one.
    spread["spec"]["containers"] =
        template(&g, "note skew-$NODE; hold again")["spec"]["containers"].take();
    let job = g.submit(&batch("skew", 2, &spread).to_string());
    wait_long("the second pod to be turned down", || {
        g.ok(&format!("events {job}")).text().contains("topology spread")
    });
    g.ok("node uncordon node-2");
    g.witness().wait_for_notes(9);
    g.witness().release("again");
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes()[3..5], ["skew-node-1", "skew-node-2"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_queue_counts_what_a_limit_range_adds() {
    let g = Rig::new();
    let default = json!({"type": "Container", "defaultRequest": {"memory": "64Mi"}});
    g.namespace.apply(manifest("v1", "LimitRange", json!({"limits": [default]})));
    wait_until("the default to be in force", || {
        let probe = "run probe --image busybox --dry-run=server -o jsonpath={..requests.memory}";
        g.namespace.kubectl(probe).text() == "64Mi"
    });
    g.apply_queues(&["name: one, ceiling: {memory: 100Mi}", "name: none, ceiling: {memory: 32Mi}"]);
    let submit = |name: &str, queue: &str| {
        let mut job = gang(name, 1, &template(&g, &format!("note {name}; hold on")));
        job["spec"]["queue"] = queue.into();
        g.submit(&job.to_string())
    };

    let first = submit("first", "one");
    g.witness().wait_for_notes(1);
    assert_eq!(g.queue("one").used["memory"], f64::from(64 << 20));
    let [second, capped] = [submit("second", "one"), submit("capped", "none")];
    waits_for(&g, &second, "queue_ceiling", &["64Mi memory"]);
    waits_for(&g, &capped, "unschedulable", &["64Mi memory", "32Mi"]);
    assert_eq!(g.witness().notes(), ["first"]);

    g.witness().release("on");
    g.ends(&first, Succeeded);
    g.ends_clean(&second, Succeeded);
    assert_eq!(g.witness().notes(), ["first", "second"]);
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_behind_its_own_gate_takes_no_room_until_that_is_lifted() {
    let g = Rig::new();
    g.apply_queues(&["name: default, ceiling: {memory: 100Mi}"]);
    let submit = |name: &str, gates: Value| {
        let mut template = template(&g, &format!("note {name}; hold on"));
        template["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": "64Mi"}});
        template["spec"]["schedulingGates"] = gates;
        g.submit(&gang(name, 1, &template).to_string())
    };
    let gated = submit("gated", json!([{"name": "example.com/own"}]));
    waits_for(&g, &gated, "not_started", &["scheduling gate example.com/own"]);
    let plain = submit("plain", json!([]));
    g.witness().wait_for_notes(1);

    let lift = json!([{"op": "remove", "path": "/spec/schedulingGates/0"}]);
    g.namespace.kubectl(&format!("patch pod gated-t-0 --type json -p '{lift}'"));
    waits_for(&g, &gated, "queue_ceiling", &["64Mi memory"]);
    assert_eq!(g.witness().notes(), ["plain"]);
    g.witness().release("on");
    g.ends(&plain, Succeeded);
    g.ends_clean(&gated, Succeeded);
}

/// A label on a real node, by which one test's pods select it.
struct Pool(String);

impl Drop for Pool {
    fn drop(&mut self) {
        kubectl(&format!("label node node-2 {}-", self.0));
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn work_that_lacks_only_nodes_shows_as_a_few_unschedulable_pods_that_make_way() {
    let g = Rig::new();
    let pool = Pool(format!("example.com/{}", g.namespace.name));
    let fields =
        |replicas: u32| json!({"replicas": replicas, "placement": {"selector": {&pool.0: "yes"}}});
    let array = g.start("true", fields(10_000));
    let job = g.start("note ran", fields(2));
    let waiting = wait_for("placeholders", || {
        let own = placeholders(&g.namespace, &job);
        (own.len() == 2 && placeholders(&g.namespace, &array).len() == 50).then_some(own)
    });
    assert_eq!(waiting[0]["spec"]["nodeSelector"], json!({&pool.0: "yes"}));
    assert_eq!(waiting[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "10m");

    // A new server takes the placeholders over, and a job is not final while it has any.
    g.crash_and_restart_server();
    g.ok(&format!("cancel --wait {array}"));
    assert_eq!(g.namespace.pods().len(), 2);

    // They have used up this quota, and must not keep the real pods out.
    g.namespace.apply(manifest("v1", "ResourceQuota", json!({"hard": {"pods": 2}})));
    wait_until("the quota to be in force", || {
        g.namespace.kubectl("get resourcequota j -o jsonpath={.status.used.pods}").text() == "2"
    });
    kubectl(&format!("label node node-2 {}=yes", pool.0)).exits(0);
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.witness().notes(), ["ran"; 2]);
}
