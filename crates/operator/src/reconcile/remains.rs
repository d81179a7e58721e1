//! Rebuilding the job of an object that a lost store had claimed, from its pods and its status.

use ganger_api::ErrorKind;
use ganger_engine::Remains;
use ganger_kube::{api::Call, remains};
use ganger_spec::{Action, JobId, JobSpec};
use serde_json::{Value, json};

use super::pods;
use crate::{
    context::{Context, EventType, Result},
    kind::Family,
    object::{COMPLETED, Object, Run, text},
    scheduler::Scheduler,
};

/// The annotation that holds `KEY/ID` of an object's job, if that job has claims. Their names have
/// the id in them, and they must be found again even if no pod is left to tell it.
const JOB: &str = "ganger.dev/job";

fn has_claims(job: &JobSpec) -> bool {
    let mut objects = job.kubernetes.iter().flat_map(|job| &job.objects);
    objects.any(|object| object["kind"] == "PersistentVolumeClaim")
}

pub async fn note_id<S: Scheduler>(
    cx: &Context<S>,
    object: &Object,
    run: Run,
    id: JobId,
    job: &JobSpec,
) -> Result<()> {
    if !has_claims(job) || noted_id(object, run) == Some(id) {
        return Ok(());
    }
    let annotations = json!({JOB: format!("{}/{id}", run.key(object.uid()))});
    let patch = json!({"metadata": {"uid": object.uid(), "annotations": annotations}});
    cx.call(Call::merge_patch(&object.path(), &patch)).await.map(drop)
}

fn noted_id(object: &Object, run: Run) -> Option<JobId> {
    object.annotation(JOB).strip_prefix(&run.key(object.uid()))?.strip_prefix('/')?.parse().ok()
}

fn can_restart_whole(job: &JobSpec) -> bool {
    let mut policies =
        job.policies.iter().chain(job.tasks.values().flat_map(|task| &task.policies));
    policies.any(|policy| policy.action == Action::RestartJob)
}

fn succeeded(object: &Object) -> u32 {
    let status = object.status();
    let count = |counts: &Value| counts["succeeded"].as_u64().unwrap_or(0);
    let count = match status["replicaStatuses"].as_object() {
        Some(roles) => roles.values().map(count).fold(0, u64::saturating_add),
        None => count(status),
    };
    count.try_into().unwrap_or(u32::MAX)
}

/// What came of looking for the remains of an object's job.
pub enum TakenOver {
    As(JobId),
    /// Nothing is left, so the object is to be submitted like any other.
    Nothing,
    /// Its pods are left as they are, until an edit makes the object acceptable.
    Refused(String),
}

/// Makes the job of the object's run out of what is left of it. `job` is what the object stands
/// for, or why it stands for none.
pub async fn take_over<S: Scheduler>(
    cx: &Context<S>,
    object: &Object,
    run: Run,
    job: std::result::Result<JobSpec, String>,
) -> Result<TakenOver> {
    // A store that has the run before has begun this one itself.
    if let Some(previous) = run.previous()
        && cx.scheduler.find(previous.key(object.uid())).await?.is_some()
    {
        return Ok(TakenOver::Nothing);
    }
    let pods = pods::of(cx, object).await?;
    let pods: Vec<_> =
        pods.into_iter().filter_map(|pod| serde_json::from_value(pod).ok()).collect();

    let mut job = match job {
        Ok(job) => job,
        Err(_) if pods.is_empty() => return Ok(TakenOver::Nothing),
        Err(fault) => return Ok(TakenOver::Refused(fault)),
    };

    let phase = text(&object.status()["state"]["phase"]);
    let is_aborted = matches!(phase, "Aborting" | "Aborted");
    let is_starting_over = phase == "Restarting" && (run > Run::FIRST || can_restart_whole(&job));
    let succeeded = if is_starting_over { 0 } else { succeeded(object) };
    let found = remains::of(&job, &pods, &cx.installation, succeeded);
    let remains = Remains {
        id: found.id.or(noted_id(object, run)),
        has_alike_replicas: object.family() == Some(Family::Batch)
            && object.spec()["completionMode"] != "Indexed",
        is_cancelled: phase == "Terminating" || object.annotation(COMPLETED) == object.uid(),
        ..found
    };
    let is_ours = remains.id.is_some_and(|id| id > cx.takeover.ids.last_job);
    let has_not_begun =
        remains.id.is_none() && remains.succeeded == 0 && !remains.is_cancelled && !is_aborted;
    if is_ours || has_not_begun {
        return Ok(TakenOver::Nothing);
    }
    cx.takeover.until_queues_are_done().await;
    job.suspended |= is_aborted;
    let pods = remains.attempts.len();
    let id = match cx.scheduler.take_over(job, run.key(object.uid()), remains).await {
        Err(error) if error.error == ErrorKind::Invalid => {
            return Ok(TakenOver::Refused(error.message));
        }
        answer => answer?,
    };
    tracing::info!("{object} is taken over as job {id}, with {pods} of its pods");
    let message =
        format!("Ganger's store was lost; it goes on as job {id}, with {pods} of its pods");
    cx.record_event(object, EventType::Normal, "TakenOver", &message).await;
    Ok(TakenOver::As(id))
}
