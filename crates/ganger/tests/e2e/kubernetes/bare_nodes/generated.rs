//! A property of random nodes, tenants and rules: Ganger places what Kubernetes' scheduler does.
//!
//! Each case is first given to that scheduler as plain pods, and then to Ganger as a job. Cases
//! compete for nothing, so the order in which they are placed makes no difference.

use std::env;

use fastrand::Rng;
use serde_json::{Value, json};

use super::fleet::{Fleet, bare_node, nodes_of, template};
use crate::kubernetes::{
    placement::{REQUIRED, among, batch, gang},
    rig::{kubectl, wait_long},
};

const POOL: &str = "random";
const NODES: usize = 10;
const CASES: usize = 40;
const ZONES: [&str; 3] = ["a", "b", "c"];
const HOSTNAME: &str = "kubernetes.io/hostname";

/// One pod, or a gang of them.
struct Case {
    name: String,
    replicas: u32,
    template: Value,
}

fn chance(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn push(list: &mut Value, item: Value) {
    let earlier = list.as_array().into_iter().flatten().cloned();
    *list = earlier.chain([item]).collect();
}

/// A resource that only this case asks for.
fn resource_of(case: usize) -> String {
    format!("example.com/of-{case}")
}

fn port_of(case: usize) -> Value {
    json!({"containerPort": 1000 + case, "hostPort": 1000 + case})
}

fn as_pod(name: String, mut template: Value) -> Value {
    template["apiVersion"] = "v1".into();
    template["kind"] = "Pod".into();
    template["metadata"]["name"] = name.into();
    template
}

/// A node, and a pod on it that is not Ganger's.
fn node_and_tenant(rng: &mut Rng, number: usize) -> (Value, Value) {
    let name = format!("bare-random-{number}");
    let mut node = bare_node(&name, POOL);
    node["metadata"]["labels"]["zone"] = pick(rng, &ZONES).into();
    node["metadata"]["labels"]["rank"] = number.to_string().into();
    if rng.bool() {
        node["metadata"]["labels"]["disk"] = pick(rng, &["ssd", ""]).into();
    }
    if chance(rng, 50) {
        let effect = pick(rng, &["NoSchedule", "NoExecute", "PreferNoSchedule"]);
        let taint = json!({"key": "special", "value": pick(rng, &["yes", ""]), "effect": effect});
        push(&mut node["spec"]["taints"], taint);
    }
    node["spec"]["unschedulable"] = chance(rng, 10).into();
    let size = &mut node["status"]["allocatable"];
    size["cpu"] = pick(rng, &["1900m", "1000"]).into();
    size["ephemeral-storage"] = pick(rng, &["1Gi", "1000Gi"]).into();

    let mut tenant = template(POOL);
    tenant["metadata"] = json!({"labels": {"app": format!("tenant-{}", number % 4)}});
    let spec = &mut tenant["spec"];
    spec["nodeName"] = name.as_str().into();
    spec["tolerations"] = json!([{"operator": "Exists"}]);
    for case in 0..CASES {
        let has = rng.u32(..4);
        size[resource_of(case)] = has.to_string().into();
        let container = &mut spec["containers"][0];
        container["resources"]["limits"][resource_of(case)] = rng.u32(..=has).to_string().into();
        if chance(rng, 60) {
            push(&mut container["ports"], port_of(case));
        }
    }
    // This keeps off a pod in whose own spec nothing says so.
    if chance(rng, 40) {
        let shunned = json!({"matchLabels": {"shunned": "yes"}});
        let rule = json!({"topologyKey": HOSTNAME, "labelSelector": shunned});
        spec["affinity"] = json!({"podAntiAffinity": {REQUIRED: [rule]}});
    }
    (node, as_pod(format!("on-{name}"), tenant))
}

fn node_term(rng: &mut Rng) -> Value {
    let mut term = json!({});
    for _ in 0..rng.u32(1..=2) {
        let (key, operator, values) = match rng.u32(..4) {
            0 => ("zone", pick(rng, &["In", "NotIn"]), vec![pick(rng, &ZONES), pick(rng, &ZONES)]),
            1 => ("disk", pick(rng, &["Exists", "DoesNotExist"]), vec![]),
            2 => ("disk", pick(rng, &["In", "NotIn"]), vec![pick(rng, &["ssd", ""])]),
            _ => ("rank", pick(rng, &["Gt", "Lt"]), vec![pick(rng, &["1", "4", "8"])]),
        };
        push(
            &mut term["matchExpressions"],
            json!({"key": key, "operator": operator, "values": values}),
        );
    }
    if chance(rng, 20) {
        let node = format!("bare-random-{}", rng.usize(..NODES));
        let operator = pick(rng, &["In", "NotIn"]);
        term["matchFields"] =
            json!([{"key": "metadata.name", "operator": operator, "values": [node]}]);
    }
    term
}

/// The rules that the core knows.
fn add_node_rules(rng: &mut Rng, spec: &mut Value, case: usize) {
    if chance(rng, 30) {
        spec["nodeSelector"]["zone"] = pick(rng, &ZONES).into();
    }
    if chance(rng, 50) {
        let terms: Value = (0..rng.u32(1..=2)).map(|_| node_term(rng)).collect();
        spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms;
    }
    if chance(rng, 50) {
        let mut toleration = match rng.u32(..4) {
            0 => json!({"operator": "Exists"}),
            1 => json!({"key": "special", "operator": "Exists"}),
            2 => json!({"key": "special", "value": pick(rng, &["yes", ""])}),
            _ => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        };
        toleration["effect"] = pick(rng, &["", "NoSchedule", "NoExecute"]).into();
        push(&mut spec["tolerations"], toleration);
    }
    let resources = &mut spec["containers"][0]["resources"];
    resources["requests"]["cpu"] = pick(rng, &["1m", "1m", "2"]).into();
    if chance(rng, 40) {
        resources["limits"][resource_of(case)] = pick(rng, &["1", "2"]).into();
    }
}

fn case(rng: &mut Rng, number: usize) -> Case {
    let name = format!("case-{number}");
    let mut template = template(POOL);
    let (siblings, mut labels) = among(&name, pick(rng, &[HOSTNAME, "zone"]));
    let spec = &mut template["spec"];
    add_node_rules(rng, spec, number);
    let (tenants, _) = among(&format!("tenant-{}", rng.u32(..4)), pick(rng, &[HOSTNAME, "zone"]));
    let mut replicas = 1;
    match rng.u32(..12) {
        0 => spec["containers"][0]["ports"] = json!([port_of(number)]),
        1 => spec["containers"][0]["resources"]["requests"]["ephemeral-storage"] = "2Gi".into(),
        2 => spec["affinity"]["podAffinity"][REQUIRED] = json!([tenants]),
        3 => spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([tenants]),
        4 => labels["shunned"] = "yes".into(),
        5 | 6 => spec["runtimeClassName"] = "bare".into(),
        7 => {
            replicas = rng.u32(2..=3);
            spec["affinity"]["podAntiAffinity"][REQUIRED] = json!([siblings]);
        }
        8 => {
            replicas = rng.u32(2..=4);
            let mut spread = siblings;
            spread["maxSkew"] = 1.into();
            spread["whenUnsatisfiable"] = "DoNotSchedule".into();
            spec["topologySpreadConstraints"] = json!([spread]);
        }
        9 => replicas = rng.u32(2..=3),
        _ => {}
    }
    template["metadata"] = json!({"labels": labels});
    Case { name, replicas, template }
}

/// For each case, whether Kubernetes' scheduler binds all of its pods.
fn ask_kubernetes(fleet: &Fleet, cases: &[Case]) -> Vec<bool> {
    let mut controls = Vec::new();
    for Case { name, replicas, template } in cases {
        let mut template = template.clone();
        template["metadata"]["labels"]["control"] = name.as_str().into();
        controls.extend((0..*replicas).map(|at| as_pod(format!("{name}-{at}"), template.clone())));
    }
    fleet.create(controls);
    let mut pods = Vec::new();
    wait_long("a verdict on each pod", || {
        pods = fleet.pods();
        pods.retain(|pod| pod["metadata"]["labels"]["control"].is_string());
        pods.iter().all(|pod| pod["status"]["conditions"][0]["type"] == "PodScheduled")
    });
    let all = format!("/api/v1/namespaces/{}/pods", fleet.namespace.name);
    kubectl(&format!("delete --raw '{all}?labelSelector=control&gracePeriodSeconds=0'")).exits(0);
    let is_bound =
        |case: &Case| nodes_of(&pods, "control", &case.name).len() == case.replicas as usize;
    cases.iter().map(is_bound).collect()
}

/// `$GANGER_TEST_SEED` gives other nodes and cases.
pub fn no_pod_is_starved(fleet: &Fleet) {
    let seed = env::var("GANGER_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut Rng::with_seed(seed);
    let (mut nodes, mut objects): (Vec<_>, Vec<_>) =
        (0..NODES).map(|number| node_and_tenant(rng, number)).unzip();
    // The class leads to a node that only its own toleration opens.
    nodes[0]["metadata"]["labels"]["sandbox"] = "yes".into();
    push(&mut nodes[0]["spec"]["taints"], json!({"key": "sandbox", "effect": "NoSchedule"}));
    nodes[NODES - 1]["metadata"]["labels"]["sandbox"] = "yes".into();
    objects.push(json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "bare"},
        "handler": "bare", "overhead": {"podFixed": {"cpu": "5m"}},
        "scheduling": {"nodeSelector": {"sandbox": "yes"}, "tolerations": [{"key": "sandbox", "operator": "Exists"}]},
    }));
    fleet.create(objects);
    fleet.add_nodes(nodes);

    let cases: Vec<_> = (0..CASES).map(|number| case(rng, number)).collect();
    let verdicts = ask_kubernetes(fleet, &cases);
    let placeable = verdicts.iter().filter(|is_placeable| **is_placeable).count();
    println!("seed {seed}: Kubernetes places {placeable} of {CASES} cases");
    assert!((1..CASES).contains(&placeable), "the cases are all alike");

    let mut jobs = Vec::new();
    for (case, is_placeable) in cases.iter().zip(verdicts) {
        // A gang may have been judged too early, so only its being placed proves anything.
        let job = match case.replicas {
            1 => batch(&case.name, 1, &case.template),
            _ if is_placeable => gang(&case.name, case.replicas, &case.template),
            _ => continue,
        };
        jobs.push((case, is_placeable, fleet.submit(&job.to_string())));
    }
    let mut pods = fleet.pods();
    for (case, is_placeable, job) in &jobs {
        if *is_placeable && nodes_of(&pods, "ganger.dev/job", job).len() < case.replicas as usize {
            println!("waiting for job {job}: {}", case.template);
            fleet.wait_until_bound(job, case.replicas as usize);
            pods = fleet.pods();
        }
    }
    for (case, is_placeable, job) in &jobs {
        let nodes = nodes_of(&pods, "ganger.dev/job", job);
        assert!(*is_placeable || nodes.is_empty(), "{nodes:?} breaks a rule of {}", case.template);
    }
}
