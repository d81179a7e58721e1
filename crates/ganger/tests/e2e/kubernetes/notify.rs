//! `notify` on a cluster.

use ganger_api::JobState::{Cancelled, Succeeded};
use serde_json::json;

use super::rig::Rig;

#[test]
#[ignore = "needs Kubernetes"]
fn the_command_runs_in_a_pod_even_if_nothing_started() {
    let g = Rig::new();
    let notify = "echo $GANGER_JOB $GANGER_VERDICT; hostname";
    let job = json!({"name": "j", "suspended": true, "notify": notify, "tasks": {"t": "true"}});
    let job = g.submit(&job.to_string());
    g.ok(&format!("cancel {job}"));
    g.ends(&job, Cancelled);
    g.ends_clean("j-notify", Succeeded);
    g.ok("logs j-notify").mentions(&[&format!("{job} cancelled\nj-notify-notify-")]);
    assert!(g.ok("logs j-notify --tail 1 --since 1h").text().starts_with("j-notify-notify-"));
    g.run("submit --log out -- true").exits(2).mentions(&["log: on Kubernetes"]);
}
