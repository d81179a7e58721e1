//! A pod's tolerations as a placement writes them, and the other way round.

use ganger_spec::Placement;
use serde_json::{Value, json};

use crate::json::text;

/// A toleration as an entry of a placement's `tolerate`.
pub fn in_placement(toleration: &Value) -> String {
    let taint = match (text(&toleration["key"]), toleration["operator"] == "Exists") {
        ("", true) => "*".to_owned(),
        (key, true) => key.to_owned(),
        (key, false) => format!("{key}={}", text(&toleration["value"])),
    };
    match text(&toleration["effect"]) {
        "" => taint,
        effect => format!("{taint}:{effect}"),
    }
}

/// The tolerations that the placement has, and that a pod with its `own` lacks.
pub fn missing(placement: &Placement, own: &[Value]) -> Vec<Value> {
    let own: Vec<_> = own.iter().map(in_placement).collect();
    // The pod's own word on a taint stands, even if that is only for one effect.
    let is_own = |taint: &str| {
        own.iter().any(|entry| entry == taint || Placement::split_effect(entry).0 == taint)
    };
    placement.tolerate.iter().filter(|entry| !is_own(entry)).map(|entry| in_pod(entry)).collect()
}

fn in_pod(tolerated: &str) -> Value {
    let (taint, effect) = Placement::split_effect(tolerated);
    let mut toleration = match taint.split_once('=') {
        Some((key, value)) => json!({"key": key, "operator": "Equal", "value": value}),
        None if taint == "*" => json!({"operator": "Exists"}),
        None => json!({"key": taint, "operator": "Exists"}),
    };
    if let Some(effect) = effect {
        toleration["effect"] = effect.into();
    }
    toleration
}
