//! Killing a pod's processes before the end of the grace with which it was deleted.
//!
//! The API server accepts a second deletion with a shorter grace, but a kubelet that is already
//! stopping the pod keeps to the first. So `cancel --force` would leave the processes running.

use std::time::Duration;

use ganger_task_env::is_supervised;
use k8s_openapi::api::core::v1::Pod;
use tokio::time::timeout;

use super::exec::Exec;
use crate::{context::Context, pod::status};

/// Kills every process of the container but its first, which the kernel protects from the others.
/// The test proves that the processes in sight are this job's, and not the node's.
const KILL_ALL: &str = r#"case " $(tr '\0' ' ' </proc/1/environ)" in *" GANGER_JOB=$GANGER_JOB "*) kill -KILL -1 ;; esac"#;

const EXEC_TIMEOUT: Duration = Duration::from_secs(5);

/// Acts only in containers whose first process is Ganger's supervisor, which ends once the rest
/// have gone. Any other first process would live on, and a script would go on to its next line.
///
/// If this fails, the kubelet still kills the processes when the first grace ends.
pub async fn kill_processes(cx: &Context, pod: &Pod) {
    let Some(spec) = &pod.spec else { return };
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        let is_running = status::containers(pod).any(|status| {
            status.name == container.name
                && status::has_begun(status)
                && status::termination(status).is_none()
        });
        if is_running && container.command.as_deref().is_some_and(is_supervised) {
            let exec = Exec { cx, pod, container: &container.name };
            let kill = exec.run(KILL_ALL, &[], async || Ok(Vec::new()), async |_| Ok(()));
            let _ = timeout(EXEC_TIMEOUT, kill).await;
        }
    }
}
