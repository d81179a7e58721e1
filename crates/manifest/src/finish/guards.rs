//! What a manifest says of being evicted, and of evicting.

use crate::{builder::JobBuilder, pod::Pod};

const PREEMPTABLE: &str = "volcano.sh/preemptable";
/// Volcano takes any other value, even a malformed one, for false.
const TRUE: [&str; 6] = ["true", "True", "TRUE", "t", "T", "1"];

/// A gang is evicted whole and starts whole, so what one pod refuses, its job does.
pub fn apply(builder: &mut JobBuilder, pods: &[Pod]) {
    let id = &builder.id;
    let of_job = id.annotations.get(PREEMPTABLE).or(id.labels.get(PREEMPTABLE));
    let of_pods = pods.iter().filter_map(|pod| {
        let stated = |map: &str| pod.metadata()[map][PREEMPTABLE].as_str();
        stated("annotations").or(stated("labels"))
    });
    if of_pods.chain(of_job.map(String::as_str)).any(|value| !TRUE.contains(&value)) {
        builder.job.preemptible = Some(false);
    }
    if pods.iter().any(|pod| pod.setting("preemptionPolicy") == Some("Never")) {
        builder.job.preempts = Some(false);
    }
}
