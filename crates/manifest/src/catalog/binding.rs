//! Which PersistentVolume among the manifests a claim is for.

use serde_json::Value;

/// The position in `volumes` of the claim's volume. `claims` are all that there are, this one
/// included.
pub fn choose<'v>(
    claim: &Value,
    namespace: &str,
    claims: impl Iterator<Item = &'v Value>,
    volumes: &[&Value],
) -> Option<usize> {
    if let Some(wanted) = claim["spec"]["volumeName"].as_str().filter(|name| !name.is_empty()) {
        return volumes.iter().rposition(|volume| volume["metadata"]["name"] == wanted);
    }
    let is_reserved = |volume: &&Value| {
        let holder = &volume["spec"]["claimRef"];
        holder["name"] == claim["metadata"]["name"]
            && holder["namespace"].as_str().is_none_or(|stated| stated == namespace)
    };
    if let Some(position) = volumes.iter().rposition(is_reserved) {
        return Some(position);
    }
    // Among several that fit, a cluster's choice depends on their sizes and on what came first.
    let mut fitting = (0..volumes.len()).filter(|position| fits(claim, volumes[*position]));
    let only = fitting.next()?;
    if fitting.next().is_some() {
        return None;
    }
    let is_rival =
        |other: &&Value| other["spec"]["volumeName"].is_null() && fits(other, volumes[only]);
    (claims.filter(is_rival).count() == 1).then_some(only)
}

/// A claim that names no class gets the cluster's default, and so a new volume.
fn fits(claim: &Value, volume: &Value) -> bool {
    let selector = &claim["spec"]["selector"];
    let labels = &volume["metadata"]["labels"];
    let class = volume["spec"]["storageClassName"].as_str().unwrap_or_default();
    let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
    claim["spec"]["storageClassName"] == class
        && volume["spec"]["claimRef"].is_null()
        && selector["matchExpressions"].is_null()
        && wanted.all(|(key, value)| labels[key] == *value)
}
