//! How an empty store finds the installation of its name, and becomes its holder.

use std::time::Duration;

use ganger_engine::{AttemptId, InheritedIds, Predecessor};
use ganger_spec::JobId;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{DURATION, InstallationName, Lease, NAME, VERSION, now};
use crate::{
    api::{Api, ApiError, Call},
    json::{items, text},
    metadata::{ATTEMPT, INSTALLATION, JOB},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// So many ids are skipped beyond the last that are known. A predecessor may have given out some
/// since its last renewal, and may yet wake up and make a pod that stays behind its gate.
const JOB_MARGIN: u64 = 1000;
const ATTEMPT_MARGIN: u64 = 1_000_000;

/// The latest Lease of each installation in the cluster. One that has moved to another namespace
/// has left an older Lease behind.
async fn latest_leases(api: &Api) -> Result<Vec<Lease>, ApiError> {
    let list: Value = api
        .send(&Call::get(&format!("/apis/{VERSION}/leases?labelSelector={INSTALLATION}")))
        .await?;
    let mut leases: Vec<_> = items(&list["items"]).iter().cloned().map(Lease).collect();
    leases.retain(Lease::is_in_its_namespace);
    leases.sort_by(|one, other| {
        (one.installation(), other.renewed()).cmp(&(other.installation(), one.renewed()))
    });
    leases.dedup_by(|older, latest| older.installation() == latest.installation());
    Ok(leases)
}

/// The id of the installation that has this name, and its Lease if it has one. `None` if the id that
/// it would begin with belongs to one that has been renamed.
pub async fn find(
    api: &Api,
    name: &InstallationName,
) -> Result<Option<(String, Option<Lease>)>, ApiError> {
    let leases = latest_leases(api).await?;
    let first_id = name.first_id();
    let is_first_id_taken = leases.iter().any(|lease| lease.installation() == first_id);
    let named = leases.into_iter().filter(|lease| lease.annotation(NAME) == name.to_string());
    Ok(match named.max_by_key(Lease::renewed) {
        Some(lease) => Some((lease.installation().to_owned(), Some(lease))),
        None if is_first_id_taken => None,
        None => Some((first_id, None)),
    })
}

/// Watches the installation's Lease, or its absence, for a whole duration, and fails if it is
/// renewed. The time that it states is not used, since its holder's clock may be wrong.
pub async fn wait_until_run_out(
    api: &Api,
    name: &InstallationName,
    id: &str,
    lease: Option<&Lease>,
) -> Result<(), ApiError> {
    let renewed = lease.map(Lease::renewed);
    if renewed == Some(None) {
        return Ok(());
    }
    let duration = lease.map_or(DURATION, Lease::duration);
    tracing::info!(
        "waiting {}s for the Lease of the installation {name} to run out",
        duration.as_secs()
    );
    let deadline = Instant::now() + duration;
    loop {
        let is_last_look = Instant::now() >= deadline;
        let leases = latest_leases(api).await?;
        if leases
            .iter()
            .any(|latest| latest.installation() == id && Some(latest.renewed()) != renewed)
        {
            return Err(is_alive(name));
        }
        if is_last_look {
            return Ok(());
        }
        sleep(POLL_INTERVAL).await;
    }
}

fn is_alive(name: &InstallationName) -> ApiError {
    ApiError { code: 409, message: format!("another server runs the installation {name}") }
}

/// The highest value of a label among the objects of one kind that the installation has.
async fn highest(
    api: &Api,
    plural: &str,
    installation: &str,
    labels: [&str; 2],
) -> Result<[u64; 2], ApiError> {
    let call =
        Call::get(&format!("/api/v1/{plural}?labelSelector={INSTALLATION}%3D{installation}"));
    let list: Value = api.send(&call).await?;
    Ok(labels.map(|label| {
        let values =
            items(&list["items"]).iter().map(|object| text(&object["metadata"]["labels"][label]));
        values.filter_map(|value| value.parse().ok()).max().unwrap_or(0)
    }))
}

async fn inherited_ids(
    api: &Api,
    installation: &str,
    lease: Option<&Lease>,
) -> Result<InheritedIds, ApiError> {
    let [of_pods, attempt] = highest(api, "pods", installation, [JOB, ATTEMPT]).await?;
    let [of_anchors, _] = highest(api, "podtemplates", installation, [JOB, ATTEMPT]).await?;
    let job = of_pods.max(of_anchors).max(lease.map_or(0, |lease| lease.last_job().0));
    if job == 0 {
        return Ok(InheritedIds::default());
    }
    Ok(InheritedIds {
        last_job: JobId(job.saturating_add(JOB_MARGIN)),
        last_attempt: AttemptId(attempt.saturating_add(ATTEMPT_MARGIN)),
    })
}

/// Makes the store the holder of the installation that has this name. `None` if it may not hold a
/// Lease, and so could never be sure to be the only one.
pub async fn succeed(
    api: &Api,
    name: &InstallationName,
    store: &str,
) -> Result<Option<Predecessor>, ApiError> {
    match take_lease(api, name, store).await {
        Err(error @ ApiError { code: 403 | 404, .. }) => {
            tracing::warn!(
                "this store is empty, and cannot look for an earlier one's work: {error}"
            );
            Ok(None)
        }
        Err(ApiError { code: 409, .. }) => {
            let ApiError { code, message } = is_alive(name);
            Err(ApiError {
                code,
                message: format!("{message}; stop it, or give this one another --installation"),
            })
        }
        outcome => outcome,
    }
}

async fn take_lease(
    api: &Api,
    name: &InstallationName,
    store: &str,
) -> Result<Option<Predecessor>, ApiError> {
    let Some((installation, lease)) = find(api, name).await? else { return Ok(None) };
    let may_be_held = match &lease {
        Some(lease) => lease.holder() != store,
        // A holder whose Lease was deleted makes it again.
        None => inherited_ids(api, &installation, None).await? != InheritedIds::default(),
    };
    if may_be_held {
        wait_until_run_out(api, name, &installation, lease.as_ref()).await?;
    }
    let call = match &lease {
        Some(lease) => {
            let patch = json!({
                "metadata": {"resourceVersion": lease.0["metadata"]["resourceVersion"]},
                "spec": {"holderIdentity": store, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now()},
            });
            Call::merge_patch(&lease.path(), &patch)
        }
        None => Call::create(&name.collection(), &name.new_lease(&installation, store)),
    };
    api.send::<Value>(&call).await?;
    let ids = inherited_ids(api, &installation, lease.as_ref()).await?;
    if ids != InheritedIds::default() {
        tracing::info!(
            "this store is empty, and takes over what is left of the installation {name}"
        );
    }
    Ok(Some(Predecessor { installation, ids }))
}
