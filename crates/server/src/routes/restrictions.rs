//! Routes about freezing launches and disabling actions.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Restrict, Restrictions};

use super::http::{Payload, Refusals, Reply};
use crate::{access::Caller, app::App};

/// Say what is frozen or disabled
#[utoipa::path(get, path = "/v1/restrictions", responses((status = 200, body = Restrictions), Refusals))]
pub async fn restrictions(State(app): State<Arc<App>>) -> Reply<Restrictions> {
    Ok(Json(app.driver.ask(|driver| Ok(driver.control.restrictions())).await?))
}

/// Freeze or thaw launches, or disable or enable an action
#[utoipa::path(post, path = "/v1/restrictions", request_body = Restrict, responses((status = 200, body = Restrictions), Refusals))]
pub async fn restrict(
    State(app): State<Arc<App>>,
    caller: Caller,
    Payload(change): Payload<Restrict>,
) -> Reply<Restrictions> {
    let deed = format!("restrict: {}", serde_json::json!(change));
    let changed = app.driver.administer(
        &caller,
        deed,
        |control, now| control.restrict(now, change),
        |driver, ()| Ok(driver.control.restrictions()),
    );
    Ok(Json(changed.await?))
}
