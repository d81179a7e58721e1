//! Routes about queues. Each change is answered only once it is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Applied, Apply, Error, Queue, Usage};
use ganger_spec::{Name, QueueSpec};

use super::http::{Payload, QueuePath, Refusals, Reply};
use crate::{
    access::Caller,
    admission,
    app::{App, blocking},
};

/// Create or change services, schedules, templates, queues and definitions
#[utoipa::path(post, path = "/v1/apply", request_body = Apply, responses((status = 200, body = Vec<Applied>), Refusals))]
pub async fn apply(
    State(app): State<Arc<App>>,
    caller: Caller,
    Payload(mut request): Payload<Apply>,
) -> Reply<Vec<Applied>> {
    if request.is_empty() {
        return Err(Error::invalid("there is nothing to apply").into());
    }
    let queues = request.queues.iter().map(|queue| format!("the queue {}", queue.name));
    let definitions = request.definitions.iter().map(|it| format!("the {} {}", it.kind, it.name));
    let services = request.services.iter().map(|it| format!("the service {}", it.job.name));
    let templates = request.templates.iter().map(|it| format!("the stored job {}", it.job.name));
    let deed = format!(
        "apply {}",
        Vec::from_iter(queues.chain(definitions).chain(services).chain(templates)).join(", ")
    );
    let (host, applier) = (Arc::clone(&app.host), caller.clone());
    let admit = move || Ok((admission::accept_lasting(&mut request, &applier, &host)?, request));
    let (admitted, request) = blocking(admit).await?;
    let applier = caller.clone();
    let applied = app.driver.administer(
        &caller,
        deed,
        move |control, now| {
            admitted.all.iter().try_for_each(|it| {
                applier.check_priority_of(control.core(), &it.submission().spec)
            })?;
            control.apply(now, request, admitted)
        },
        |_, applied| Ok(applied),
    );
    Ok(Json(applied.await?))
}

/// List queues, parents before their children
#[utoipa::path(get, path = "/v1/queues", responses((status = 200, body = Vec<Queue>), Refusals))]
pub async fn list_queues(State(app): State<Arc<App>>) -> Reply<Vec<Queue>> {
    Ok(Json(app.driver.ask(|driver| Ok(driver.control.queues())).await?))
}

/// Say what each user holds and has used, by queue
#[utoipa::path(get, path = "/v1/usage", responses((status = 200, body = Vec<Usage>), Refusals))]
pub async fn usage(State(app): State<Arc<App>>) -> Reply<Vec<Usage>> {
    Ok(Json(app.driver.ask(|driver| Ok(driver.control.usage(driver.clock.now()))).await?))
}

async fn edit(
    app: Arc<App>,
    caller: Caller,
    verb: &str,
    name: Name,
    edit: fn(&mut QueueSpec),
) -> Reply<Queue> {
    let edited = app.driver.administer(
        &caller,
        format!("{verb} the queue {name}"),
        move |control, now| control.edit_queue(now, &name, edit).map(|()| name),
        |driver, name| driver.control.queue(&name),
    );
    Ok(Json(edited.await?))
}

/// Start nothing more from a queue
#[utoipa::path(post, path = "/v1/queues/{queue}/pause", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn pause_queue(
    State(app): State<Arc<App>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(app, caller, "pause", name, |queue| queue.paused = true).await
}

/// Let a paused queue start its jobs
#[utoipa::path(post, path = "/v1/queues/{queue}/resume", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn resume_queue(
    State(app): State<Arc<App>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(app, caller, "resume", name, |queue| queue.paused = false).await
}

/// Refuse new jobs in a queue
#[utoipa::path(post, path = "/v1/queues/{queue}/close", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn close_queue(
    State(app): State<Arc<App>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(app, caller, "close", name, |queue| queue.closed = true).await
}

/// Let a closed queue take new jobs
#[utoipa::path(post, path = "/v1/queues/{queue}/open", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn open_queue(
    State(app): State<Arc<App>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(app, caller, "open", name, |queue| queue.closed = false).await
}

/// Remove a queue that has no live job and no child
#[utoipa::path(delete, path = "/v1/queues/{queue}", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn remove_queue(
    State(app): State<Arc<App>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    let deed = format!("remove the queue {name}");
    let removed = app.driver.administer(
        &caller,
        deed,
        move |control, now| control.remove_queue(now, &name),
        |_, last| Ok(last),
    );
    Ok(Json(removed.await?))
}
