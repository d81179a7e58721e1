//! Routes about freezing launches and disabling actions.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Restrict, Restrictions};

use super::http::{Payload, Refusals, Reply};
use crate::{access::Caller, term::Term};

/// Say what is frozen or disabled
#[utoipa::path(get, path = "/v1/restrictions", responses((status = 200, body = Restrictions), Refusals))]
pub async fn restrictions(State(term): State<Arc<Term>>) -> Reply<Restrictions> {
    Ok(Json(term.controller.ask(|thread| Ok(thread.controller.restrictions())).await?))
}

/// Freeze or thaw launches, or disable or enable an action
#[utoipa::path(post, path = "/v1/restrictions", request_body = Restrict, responses((status = 200, body = Restrictions), Refusals))]
pub async fn restrict(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Payload(change): Payload<Restrict>,
) -> Reply<Restrictions> {
    let action = format!("restrict: {}", serde_json::json!(change));
    let changed = term.controller.administer(
        &caller,
        action,
        |controller, now| controller.restrict(now, change),
        |thread, ()| Ok(thread.controller.restrictions()),
    );
    Ok(Json(changed.await?))
}
