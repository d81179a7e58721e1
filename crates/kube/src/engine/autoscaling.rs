//! Making and removing the placeholders from which an autoscaler learns what waits.

use std::rc::Rc;

use futures_util::future::join_all;
use ganger_engine::{Report, Start};
use ganger_spec::Name;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{
    api::{ApiError, Call, collection_path, object_path},
    build::{Builder, Layout, placeholder},
    context::Context,
    placeholders::{Chore, Key},
    pod::size,
};

/// How many calls are made at once. They are few, so that real pods go first.
const CALLS_AT_ONCE: usize = 4;

pub async fn tend_placeholders(cx: Rc<Context>) {
    loop {
        let chores = cx.placeholders.next_chores(CALLS_AT_ONCE).await;
        join_all(chores.into_iter().map(|(key, chore)| carry_out(&cx, key, chore))).await;
    }
}

async fn carry_out(cx: &Context, key: Key, chore: Chore) {
    let pods = collection_path("v1", &key.namespace, "pods");
    let path = object_path(&pods, &key.name);
    let answer = match &chore {
        Chore::Create(like) => create(cx, &pods, &key.name, like).await,
        Chore::Mark => {
            let call = Call::strategic_patch(&(path + "/status"), &placeholder::unschedulable());
            cx.api.send_with_retries(&call).await
        }
        Chore::Delete => return delete(cx, &key, &path).await,
    };
    match answer {
        Ok(pod) if is_for_a_real_scheduler(&pod) => {
            tracing::warn!(
                "job {} gets no placeholders: admission changes their scheduler",
                key.job
            );
            cx.placeholders.pause(key.job);
            delete(cx, &key, &object_path(&pods, &key.name)).await;
        }
        Ok(pod) => cx.placeholders.observe(key, &pod, true),
        Err(ApiError { code: 404, .. }) if matches!(chore, Chore::Mark) => {
            cx.placeholders.forget(&key)
        }
        Err(error) => {
            // What is wrong with a pod is told when the real one is made.
            if matches!(chore, Chore::Mark) {
                tracing::warn!("no autoscaler can see that job {} waits: {error}", key.job);
            }
            cx.placeholders.pause(key.job);
        }
    }
}

fn is_for_a_real_scheduler(pod: &Pod) -> bool {
    let scheduler = pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref());
    scheduler != Some(placeholder::SCHEDULER)
}

/// A placeholder passes admission like the real pod, so it also tells the core the real size.
async fn create(cx: &Context, pods: &str, name: &str, like: &Start) -> Result<Pod, ApiError> {
    let job_state = cx.job_state(like.job);
    let builder = Builder {
        installation: &cx.setup.installation,
        domain: &cx.setup.cluster.domain,
        layout: job_state.layout.get_or_init(|| Layout::of(like.plan.spec())),
        resource_name: &|name: &Name| cx.nodes.borrow().resource_name(name),
    };
    let mut wanted = builder.placeholder(like, name).map_err(ApiError::unanswered)?;
    let mut answer = cx.api.send_with_retries(&Call::create(pods, &wanted)).await;
    if answer.as_ref().is_err_and(|error| error.message.contains("no PriorityClass")) {
        wanted["spec"]["priorityClassName"].take();
        answer = cx.api.send_with_retries(&Call::create(pods, &wanted)).await;
    }
    if let Err(ApiError { code: 409, .. }) = answer {
        answer = cx.api.send_with_retries(&Call::get(&object_path(pods, name))).await;
    }
    let pod: Pod = answer?;
    if Key::of(&pod, &cx.setup.installation).is_none() || pod.metadata.deletion_timestamp.is_some()
    {
        return Err(ApiError::unanswered("its name is in use"));
    }
    if let Some(size) = size::surprise(&pod, like) {
        let Start { job, task, .. } = *like;
        cx.report(Report::Sized { job, task, attempt: None, size: size.into() });
    }
    Ok(pod)
}

async fn delete(cx: &Context, key: &Key, path: &str) {
    let call = Call::delete(path, &json!({"gracePeriodSeconds": 0}));
    if let Err(error) = cx.api.send_with_retries::<Value>(&call).await
        && error.code != 404
    {
        // It must not hold up the others. The next listing of pods brings it up again.
        tracing::warn!("cannot delete the placeholder {}: {error}", key.name);
    }
    cx.placeholders.forget(key);
}
