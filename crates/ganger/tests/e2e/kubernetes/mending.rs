//! Pods that get more memory, by growth and by a retry.

use ganger_api::JobState::{Failed, Succeeded};
use serde_json::json;

use super::rig::{Rig, wait_long};

#[test]
#[ignore = "needs Kubernetes"]
fn a_pod_has_the_memory_that_growth_or_a_retry_gave_it() {
    let g = Rig::new();
    // containerd misses a kill that comes before it has begun to watch the container.
    let script =
        "hold watched; dd if=/dev/zero of=/dev/null bs=90M count=1; [ $GANGER_MEMORY = 200000000 ]";
    let job = g.start(script, json!({"resources": {"memory": "48Mi"}, "memory_growth": "3"}));
    let line = format!("get pods -l ganger.dev/job={job} -o jsonpath={{..running.startedAt}}");
    wait_long("the container to run", || !g.namespace.kubectl(&line).text().is_empty());
    g.witness().release("watched");
    assert_eq!(g.ends(&job, Failed).why.reason.as_deref(), Some("exit_code"));
    assert_eq!(g.replica(&job).attempts, 2);
    g.ok(&format!("retry {job} --memory 200MB"));
    g.ends_clean(&job, Succeeded);
}
