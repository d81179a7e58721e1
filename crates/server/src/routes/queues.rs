//! Routes about queues. Each change is answered only once it is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Queue, Usage, UsageQuery};
use ganger_spec::{Name, QueueSpec};

use super::http::{Params, QueuePath, Refusals, Reply};
use crate::{access::Caller, term::Term};

/// List queues, parents before their children
#[utoipa::path(get, path = "/v1/queues", responses((status = 200, body = Vec<Queue>), Refusals))]
pub async fn list_queues(State(term): State<Arc<Term>>) -> Reply<Vec<Queue>> {
    Ok(Json(term.controller.ask(|thread| Ok(thread.controller.queues())).await?))
}

/// Say what each user holds and has used, by queue
#[utoipa::path(get, path = "/v1/usage", params(UsageQuery), responses((status = 200, body = Vec<Usage>), Refusals))]
pub async fn usage(
    State(term): State<Arc<Term>>,
    Params(query): Params<UsageQuery>,
) -> Reply<Vec<Usage>> {
    let all = term.controller.ask(|thread| Ok(thread.controller.usage(thread.clock.now()))).await?;
    if query.since.is_none() && query.until.is_none() {
        return Ok(Json(all));
    }
    let in_period = term.scan(move |term, store| {
        ganger_controller::usage::in_period(store, term.clock.now(), all, query)
    });
    Ok(Json(in_period.await?))
}

async fn edit(
    term: Arc<Term>,
    caller: Caller,
    verb: &str,
    name: Name,
    edit: fn(&mut QueueSpec),
) -> Reply<Queue> {
    let edited = term.controller.administer(
        &caller,
        format!("{verb} the queue {name}"),
        move |controller, now| controller.edit_queue(now, &name, edit).map(|()| name),
        |thread, name| thread.controller.queue(&name),
    );
    Ok(Json(edited.await?))
}

/// Start nothing more from a queue
#[utoipa::path(post, path = "/v1/queues/{queue}/pause", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn pause_queue(
    State(term): State<Arc<Term>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(term, caller, "pause", name, |queue| queue.paused = true).await
}

/// Let a paused queue start its jobs
#[utoipa::path(post, path = "/v1/queues/{queue}/resume", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn resume_queue(
    State(term): State<Arc<Term>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(term, caller, "resume", name, |queue| queue.paused = false).await
}

/// Refuse new jobs in a queue
#[utoipa::path(post, path = "/v1/queues/{queue}/close", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn close_queue(
    State(term): State<Arc<Term>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(term, caller, "close", name, |queue| queue.closed = true).await
}

/// Let a closed queue take new jobs
#[utoipa::path(post, path = "/v1/queues/{queue}/open", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn open_queue(
    State(term): State<Arc<Term>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    edit(term, caller, "open", name, |queue| queue.closed = false).await
}

/// Remove a queue that has no live job and no child
#[utoipa::path(delete, path = "/v1/queues/{queue}", params(QueuePath), responses((status = 200, body = Queue), Refusals))]
pub async fn remove_queue(
    State(term): State<Arc<Term>>,
    caller: Caller,
    QueuePath(name): QueuePath,
) -> Reply<Queue> {
    let action = format!("remove the queue {name}");
    let removed = term.controller.administer(
        &caller,
        action,
        move |controller, now| controller.remove_queue(now, &name),
        |_, last| Ok(last),
    );
    Ok(Json(removed.await?))
}
