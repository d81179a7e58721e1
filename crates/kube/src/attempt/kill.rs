//! Killing a pod's processes before the end of the grace with which it was deleted.
//!
//! The API server accepts a second deletion with a shorter grace, but a kubelet that is already
//! stopping the pod keeps to the first. So `cancel --force` would leave the processes running.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use tokio::time::timeout;

use super::exec::Exec;
use crate::{context::Context, pod::status};

/// Kills every process of the container but its first, which the kernel protects from the others.
/// For a task that runs under a shell the first is Ganger's own, and ends once the rest have gone.
/// The test proves that the processes in sight are this job's, and not the node's.
const KILL_ALL: &str = r#"case " $(tr '\0' ' ' </proc/1/environ)" in *" GANGER_JOB=$GANGER_JOB "*) kill -KILL -1 ;; esac"#;

const EXEC_TIMEOUT: Duration = Duration::from_secs(5);

/// If this fails, the kubelet still kills the processes when the first grace ends.
pub async fn kill_processes(cx: &Context, pod: &Pod) {
    for container in status::containers(pod) {
        if status::has_begun(container) && status::termination(container).is_none() {
            let exec = Exec { cx, pod, container: &container.name };
            let kill = exec.run(KILL_ALL, &[], async || Ok(Vec::new()), async |_| Ok(()));
            let _ = timeout(EXEC_TIMEOUT, kill).await;
        }
    }
}
