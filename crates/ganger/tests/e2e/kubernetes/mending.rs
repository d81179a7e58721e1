//! Pods that get more memory, by growth and by a retry.

use ganger_api::JobState::{Failed, Succeeded};
use serde_json::json;

use super::rig::Rig;

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_has_the_memory_that_growth_or_a_retry_gave_it() {
    let g = Rig::new();
    let script = "dd if=/dev/zero of=/dev/null bs=90M count=1; [ $GANGER_MEMORY = 200000000 ]";
    let resources = json!({"cpu": "0.01", "memory": "48Mi"});
    let task = json!({"run": script, "resources": resources, "memory_growth": "3"});
    let job = g.submit(&json!({"tasks": {"t": task}}).to_string());
    assert_eq!(g.ends(&job, Failed).why.reason.as_deref(), Some("exit_code"));
    assert_eq!(g.replica(&job).attempts, 2);
    g.ok(&format!("retry {job} --memory 200MB"));
    g.ends_clean(&job, Succeeded);
}
