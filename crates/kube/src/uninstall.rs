//! Removing an installation from its cluster, so that nothing is left that only Ganger could free.
//!
//! No task's process is stopped, and the store is kept. Every step can be repeated.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::{List, api::core::v1::Pod};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{
    api::{Api, ApiError, Call, collection_path, object_path},
    cluster::Cluster,
    install::{INSTALLED_IN, NAME},
    json::{items, text},
    lease::{self, InstallationName},
    metadata::{self, INSTALLATION, Replica},
    objects::Objects,
    pod::{path, status},
};

/// The kinds that `install` prints, by their versions and plurals, apart from the StatefulSet.
const INSTALLED: [(&str, &str); 7] = [
    ("v1", "services"),
    ("v1", "serviceaccounts"),
    ("rbac.authorization.k8s.io/v1", "rolebindings"),
    ("rbac.authorization.k8s.io/v1", "clusterrolebindings"),
    ("rbac.authorization.k8s.io/v1", "clusterroles"),
    ("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings"),
    ("admissionregistration.k8s.io/v1", "validatingadmissionpolicies"),
];
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const STOP_TIMEOUT: Duration = Duration::from_secs(120);

/// What an uninstall has done.
#[derive(Debug, Default, serde::Serialize)]
pub struct Uninstalled {
    /// How many of the objects that `install` printed were there.
    pub removed: usize,
    /// The pods that still run, as `NAMESPACE/NAME`.
    pub running: Vec<String>,
    /// How many pods have the finalizer of other installations.
    pub held_by_others: usize,
}

/// Removes what `install` printed for `namespace`. `name` is for a server that was run otherwise.
pub async fn uninstall(
    cluster: &Cluster,
    namespace: &str,
    name: Option<&str>,
) -> Result<Uninstalled, ApiError> {
    let api = &Api::connect(cluster.access.clone(), Arc::new(|| true))?;
    let is_installed = name.is_none();
    let name = InstallationName::parse(name.unwrap_or(NAME), namespace)
        .map_err(|message| ApiError { code: 400, message })?;
    let mut outcome = Uninstalled::default();
    let has_stopped_it = is_installed && stop_controllers(api, namespace).await?;
    outcome.removed += usize::from(has_stopped_it);

    if let Some((id, lease)) = lease::find(api, &name).await? {
        if lease.is_some() && !has_stopped_it {
            lease::wait_until_run_out(api, &name, &id, lease.as_ref()).await?;
        }
        outcome.running = release_work(api, &id).await?;
        if let Some(lease) = lease {
            // The Lease is all that knows the id of an installation that began with 0.1.0.
            let call = if outcome.running.is_empty() {
                Call::delete(&lease.path(), &Value::Null)
            } else {
                Call::merge_patch(&lease.path(), &json!({"spec": {"renewTime": null}}))
            };
            send_unless_gone(api, &call).await?;
        }
    }
    let pods: List<Pod> =
        api.send(&Call::get(&format!("/api/v1/pods?labelSelector={INSTALLATION}"))).await?;
    outcome.held_by_others = pods.items.iter().filter(|pod| metadata::has_finalizer(pod)).count();
    if is_installed {
        outcome.removed += remove_installed(api, namespace).await?;
    }
    Ok(outcome)
}

/// Returns whether the object was there.
async fn send_unless_gone(api: &Api, call: &Call) -> Result<bool, ApiError> {
    match api.send::<Value>(call).await {
        Err(ApiError { code: 404, .. }) => Ok(false),
        answer => answer.map(|_| true),
    }
}

/// Deletes the StatefulSet, and waits until its pods are gone. Returns whether there was one.
async fn stop_controllers(api: &Api, namespace: &str) -> Result<bool, ApiError> {
    let path = object_path(&collection_path("apps/v1", namespace, "statefulsets"), NAME);
    let was_there =
        send_unless_gone(api, &Call::delete(&path, &json!({"propagationPolicy": "Foreground"})))
            .await?;
    let until_gone = async {
        while send_unless_gone(api, &Call::get(&path)).await? {
            sleep(POLL_INTERVAL).await;
        }
        Ok(was_there)
    };
    let is_stuck =
        || ApiError::unanswered(format!("Ganger's pods in {namespace} have not stopped yet"));
    timeout(STOP_TIMEOUT, until_gone).await.map_err(|_| is_stuck())?
}

/// Takes the finalizers off the installation's pods, deletes those that only Ganger could move on, and
/// removes the objects of jobs that do not run. Returns the pods that run.
async fn release_work(api: &Api, installation: &str) -> Result<Vec<String>, ApiError> {
    let call = Call::get(&format!("/api/v1/pods?labelSelector={INSTALLATION}%3D{installation}"));
    let pods = api.send::<List<Pod>>(&call).await?.items;
    let job_of = |pod: &Pod| Some(Replica::of(pod, installation)?.job);
    let running_jobs: BTreeSet<_> =
        pods.iter().filter(|pod| status::is_at_work(pod)).map(job_of).collect();

    let mut running = Vec::new();
    for pod in &pods {
        if metadata::has_finalizer(pod) {
            let patch = metadata::without_finalizer(pod, json!({metadata::UNGUARDED: ""}));
            send_unless_gone(api, &Call::strategic_patch(&path(pod), &patch)).await?;
        }
        if status::has_ended(pod) {
            continue;
        }
        if status::waits_for_engine(pod) || !running_jobs.contains(&job_of(pod)) {
            let options = json!({"preconditions": {"uid": pod.uid()}});
            send_unless_gone(api, &Call::delete(&path(pod), &options)).await?;
        } else {
            running.push(format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()));
        }
    }
    let objects = Objects { api, installation };
    for anchor in objects.anchors(None).await? {
        if !running_jobs.contains(&anchor.job) {
            // The cluster goes on with the deletion however long that takes.
            let _ = timeout(STOP_TIMEOUT, objects.delete_anchor(&anchor)).await;
        }
    }
    Ok(running)
}

async fn remove_installed(api: &Api, installed_in: &str) -> Result<usize, ApiError> {
    let mut removed = 0;
    for (version, plural) in INSTALLED {
        let everywhere =
            format!("/{}/{version}/{plural}", if version == "v1" { "api" } else { "apis" });
        let call =
            Call::get(&format!("{everywhere}?labelSelector={INSTALLED_IN}%3D{installed_in}"));
        let list: Value = api.send(&call).await?;
        for metadata in items(&list["items"]).iter().map(|object| &object["metadata"]) {
            let collection = match metadata["namespace"].as_str() {
                Some(namespace) => collection_path(version, namespace, plural),
                None => everywhere.clone(),
            };
            let call =
                Call::delete(&object_path(&collection, text(&metadata["name"])), &Value::Null);
            removed += usize::from(send_unless_gone(api, &call).await?);
        }
    }
    Ok(removed)
}
