//! A pod's rules for its node as a placement writes them, and the other way round.

use ganger_spec::{LabelTest, Name, Placement, Relation, kubernetes::is_counted};
use serde_json::{Value, json};

use super::{REQUIRED, list, tolerations};
use crate::{
    json::{containers, items, text},
    metadata,
    nodes::NAME_LABEL,
};

/// The field of an affinity that holds its soft rules.
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The fields of a pod's spec that have no bearing on its node, or one that the core knows.
const PLAIN_FIELDS: [&str; 33] = [
    "activeDeadlineSeconds",
    "automountServiceAccountToken",
    "containers",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "hostAliases",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostUsers",
    "hostname",
    "hostnameOverride",
    "imagePullSecrets",
    "initContainers",
    "nodeSelector",
    "os",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "readinessGates",
    "resources",
    "restartPolicy",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "setHostnameAsFQDN",
    "shareProcessNamespace",
    "subdomain",
    "terminationGracePeriodSeconds",
    "tolerations",
    "volumes",
];

/// The fields of a volume that any node can provide.
const PORTABLE_VOLUMES: [&str; 9] = [
    "name",
    "configMap",
    "downwardAPI",
    "emptyDir",
    "hostPath",
    "image",
    "nfs",
    "projected",
    "secret",
];

fn fields(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let all = map.as_object().into_iter().flatten();
    all.filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.as_str(), value))
}

/// Whether [`write`] made this rule between pods, from a placement.
fn is_own_rule(rule: &Value) -> bool {
    !rule["labelSelector"]["matchLabels"][metadata::TASK].is_null()
}

/// Whether the core knows all that bears on where a pod with this spec may go, or would like to.
///
/// Only what is listed as harmless passes, so the fields of a later Kubernetes do not.
pub fn is_fully_modelled(spec: &Value) -> bool {
    let is_known = |(field, value): (&str, &Value)| match field {
        "affinity" => fields(value).all(is_known_affinity),
        "schedulerName" => value == "default-scheduler",
        "schedulingGates" => items(value).iter().all(|gate| gate["name"] == metadata::GATE),
        "topologySpreadConstraints" => items(value).iter().all(is_own_rule),
        _ => PLAIN_FIELDS.contains(&field),
    };
    let is_plain_volume = |volume| fields(volume).all(|(kind, _)| PORTABLE_VOLUMES.contains(&kind));
    let is_own_port = |port: &Value| port["hostPort"].is_null() && spec["hostNetwork"] != true;
    let is_plain_container = |container: &Value| {
        let resources = &container["resources"];
        let mut amounts = fields(&resources["requests"]).chain(fields(&resources["limits"]));
        amounts.all(|(resource, _)| is_counted(resource))
            && items(&container["ports"]).iter().all(is_own_port)
    };
    fields(spec).all(is_known)
        && items(&spec["volumes"]).iter().all(is_plain_volume)
        && containers(spec).all(is_plain_container)
}

fn is_known_affinity((kind, affinity): (&str, &Value)) -> bool {
    // A term with no requirement matches no node, and would match one once it was pinned.
    let has_requirements = |term| fields(term).any(|(_, tests)| !items(tests).is_empty());
    fields(affinity).all(|(strength, rules)| match (kind, strength) {
        ("nodeAffinity", REQUIRED) => {
            items(&rules["nodeSelectorTerms"]).iter().all(has_requirements)
        }
        ("podAntiAffinity", REQUIRED) => items(rules).iter().all(is_own_rule),
        _ => false,
    })
}

/// Whether the pod likes some of the nodes that it may use better than others.
pub fn has_preferences(spec: &Value) -> bool {
    let is_soft = |rule: &Value| rule["whenUnsatisfiable"] == "ScheduleAnyway";
    fields(&spec["affinity"]).any(|(_, affinity)| !items(&affinity[PREFERRED]).is_empty())
        || items(&spec["topologySpreadConstraints"]).iter().any(is_soft)
}

/// Adds to the placement those rules of a pod's spec that the core knows.
pub fn read(spec: &Value, placement: &mut Placement) {
    let text = |value: &Value| text(value).to_owned();
    let selector = spec["nodeSelector"].as_object().into_iter().flatten();
    placement.selector.extend(selector.map(|(label, value)| (label.clone(), text(value))));
    if let Some(node) = spec["nodeName"].as_str().filter(|name| name.parse::<Name>().is_ok()) {
        placement.selector.insert(NAME_LABEL.into(), node.into());
    }
    placement.tolerate.extend(items(&spec["tolerations"]).iter().map(tolerations::in_placement));
    let test = |requirement: &Value| {
        let is = match requirement["operator"].as_str()? {
            "In" => Relation::In,
            "NotIn" => Relation::NotIn,
            "Exists" => Relation::Present,
            "DoesNotExist" => Relation::Absent,
            "Gt" => Relation::Above,
            "Lt" => Relation::Below,
            _ => return None,
        };
        let values = items(&requirement["values"]).iter().map(text).collect();
        Some(LabelTest { label: text(&requirement["key"]), is, values })
    };
    let tests = |term: &Value| {
        items(&term["matchExpressions"])
            .iter()
            .chain(items(&term["matchFields"]))
            .filter_map(test)
            .collect()
    };
    let required = &spec["affinity"]["nodeAffinity"][REQUIRED];
    if let terms @ [_, ..] = items(&required["nodeSelectorTerms"]) {
        placement.any_of = terms.iter().map(tests).collect();
    }
}

/// Spells the placement out in a pod's spec, so that it holds wherever the pod is bound. `task` is
/// the value of [`metadata::TASK`] on the pod and its siblings.
pub fn write(spec: &mut Value, placement: &Placement, task: &str) {
    // A pod's own terms are where the placement's came from.
    if items(&spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]).is_empty()
        && !placement.any_of.is_empty()
        && !placement.any_of.iter().any(Vec::is_empty)
    {
        *terms(spec) = placement.any_of.iter().flat_map(|tests| terms_for(tests)).collect();
    }
    for (label, value) in &placement.selector {
        if label == NAME_LABEL {
            narrow(spec, &node_name("In", value));
        } else {
            spec["nodeSelector"][label] = value.as_str().into();
        }
    }
    for node in &placement.avoid {
        keep_off(spec, node);
    }
    let siblings = json!({"matchLabels": {metadata::TASK: task}});
    if placement.one_per_node {
        let rule = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": siblings});
        list(&mut spec["affinity"]["podAntiAffinity"][REQUIRED]).push(rule);
    }
    if let Some(label) = &placement.spread_by {
        let label = if label == NAME_LABEL { "kubernetes.io/hostname" } else { label };
        list(&mut spec["topologySpreadConstraints"]).push(json!({
            "topologyKey": label, "labelSelector": siblings,
            "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
        }));
    }
    let added = tolerations::missing(placement, items(&spec["tolerations"]));
    if !added.is_empty() {
        list(&mut spec["tolerations"]).extend(added);
    }
}

/// The terms of which a node must match one to pass all the tests. There are several if a test
/// allows several names, since a requirement on a node's name takes only one.
fn terms_for(tests: &[LabelTest]) -> Vec<Value> {
    let mut term = json!({});
    let mut names = None;
    for LabelTest { label, is, values } in tests {
        let operator = match is {
            Relation::In => "In",
            Relation::NotIn => "NotIn",
            Relation::Present => "Exists",
            Relation::Absent => "DoesNotExist",
            Relation::Above => "Gt",
            Relation::Below => "Lt",
        };
        match is {
            Relation::In if label == NAME_LABEL => names = Some(values),
            Relation::NotIn if label == NAME_LABEL => list(&mut term["matchFields"])
                .extend(values.iter().map(|name| node_name(operator, name))),
            _ => list(&mut term["matchExpressions"])
                .push(json!({"key": label, "operator": operator, "values": values})),
        }
    }
    let Some(names) = names else { return vec![term] };
    let for_name = |name: &String| {
        let mut term = term.clone();
        list(&mut term["matchFields"]).push(node_name("In", name));
        term
    };
    names.iter().map(for_name).collect()
}

fn terms(spec: &mut Value) -> &mut Vec<Value> {
    list(&mut spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"])
}

fn node_name(operator: &str, name: &str) -> Value {
    json!({"key": NAME_LABEL, "operator": operator, "values": [name]})
}

/// Adds a requirement on the node's name to each of the pod's alternatives.
fn narrow(spec: &mut Value, requirement: &Value) {
    let terms = terms(spec);
    if terms.is_empty() {
        terms.push(json!({}));
    }
    for term in terms {
        list(&mut term["matchFields"]).push(requirement.clone());
    }
}

fn keep_off(spec: &mut Value, node: &Name) {
    narrow(spec, &node_name("NotIn", node.as_str()));
}

/// Keeps the pod off nodes that only Ganger has closed, as far as that breaks none of its own rules.
///
/// A topology spread counts only the nodes that the pod's affinity allows, so narrowing that would
/// hide the closed nodes' pods from it.
pub fn keep_off_closed(spec: &mut Value, closed: &[Name]) {
    let heeds_affinity = |rule: &Value| {
        rule["whenUnsatisfiable"] == "DoNotSchedule" && rule["nodeAffinityPolicy"] != "Ignore"
    };
    if !closed.is_empty() && items(&spec["topologySpreadConstraints"]).iter().any(heeds_affinity) {
        let has_own_nodes = fields(&spec["nodeSelector"]).next().is_some()
            || !spec["affinity"]["nodeAffinity"][REQUIRED].is_null();
        if has_own_nodes {
            let others = closed.iter().map(|node| node_name("NotIn", node.as_str()));
            return add_preference(spec, others.collect());
        }
        // The pod allows every node, so its spread means the same if it ignores the affinity.
        for rule in list(&mut spec["topologySpreadConstraints"]) {
            rule["nodeAffinityPolicy"] = "Ignore".into();
        }
    }
    for node in closed {
        keep_off(spec, node);
    }
}

/// Restricts the pod to one node. The cluster's scheduler still binds it, so its rules hold too.
pub fn pin(spec: &mut Value, node: &Name) {
    narrow(spec, &node_name("In", node.as_str()));
}

/// Has the cluster's scheduler take this node, if the pod's rules allow it.
pub fn prefer(spec: &mut Value, node: &Name) {
    add_preference(spec, vec![node_name("In", node.as_str())]);
}

fn add_preference(spec: &mut Value, requirements: Vec<Value>) {
    let rule = json!({"weight": 100, "preference": {"matchFields": requirements}});
    list(&mut spec["affinity"]["nodeAffinity"][PREFERRED]).push(rule);
}
