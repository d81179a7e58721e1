//! Items, which the controller takes out of one task's pods for the replicas of another.

use ganger_api::JobState::Succeeded;
use serde_json::json;

use super::rig::Rig;

#[test]
#[ignore = "needs Kubernetes"]
fn a_task_fans_out_over_what_pods_have_found() {
    let g = Rig::new();
    let list = r#"[ $GANGER_INDEX = 0 ] || echo 'a b' >> "$GANGER_ITEMS""#;
    let as_a_user = json!({"replicas": 2, "image": "busybox", "container": {"user": "1000"}});
    let tasks = json!({
        "list": g.namespace.task(list, as_a_user),
        "work": g.namespace.task(r#"echo "<$GANGER_ITEM>""#, json!({"each": {"from": "list"}})),
    });
    let job = g.submit(&json!({"tasks": tasks}).to_string());
    assert_eq!(g.ends_clean(&job, Succeeded).replicas.succeeded, 3);
    g.ok(&format!("logs {job} work")).mentions(&["<a b>"]);
}
