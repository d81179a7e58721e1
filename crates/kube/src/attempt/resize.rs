//! Keeping a job's ConfigMaps in line with its size, since they may list its hosts.

use std::{rc::Rc, sync::Arc};

use ganger_engine::Plan;
use ganger_spec::JobId;

use crate::{
    api::ApiError,
    build::config_maps,
    context::{Context, Created},
};

/// Takes note of the job's new plan, and rewrites what exists. The job's lock is fair, so this comes
/// before the pods that the resize adds, and before the next resize.
pub async fn follow(cx: Rc<Context>, job: JobId, plan: Arc<Plan>) {
    let state = cx.job_state(job);
    let mut created = state.created.lock().await;
    created.resized_plan = Some(plan);
    // A job that grows into a gang needs one more object.
    created.has_job_objects = false;
    if let Err(error) = rewrite_config_maps(&cx, job, &created).await {
        tracing::warn!("job {job} is resized, and its ConfigMaps cannot be rewritten: {error}");
    }
}

/// Does nothing unless the job has been resized.
pub(super) async fn rewrite_config_maps(
    cx: &Context,
    job: JobId,
    created: &Created,
) -> Result<(), ApiError> {
    let Some(plan) = &created.resized_plan else { return Ok(()) };
    let wanted = config_maps(job, plan)
        .map_err(|error| ApiError { code: 413, message: error.to_string() })?;
    if wanted.is_empty() {
        return Ok(());
    }
    for anchor in cx.objects().anchors(Some(job)).await? {
        for config_map in &wanted {
            cx.objects().rewrite(config_map, &anchor).await?;
        }
    }
    Ok(())
}
