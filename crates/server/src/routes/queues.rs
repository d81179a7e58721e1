//! Routes about queues. Each change is answered only once it is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Queue, Usage};
use ganger_spec::{Name, QueueSpec};

use super::http::{QueuePath, Refusals, Reply};
use crate::{access::Caller, app::App};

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
