//! Routes about webhooks.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Error, NewWebhook, Webhook};

use super::http::{Payload, Refusals, Reply, WebhookPath};
use crate::{access::Caller, app::App, errands};

/// List webhooks
#[utoipa::path(get, path = "/v1/webhooks", responses((status = 200, body = Vec<Webhook>), Refusals))]
pub async fn list_webhooks(State(app): State<Arc<App>>) -> Reply<Vec<Webhook>> {
    Ok(Json(app.driver.ask(|driver| Ok(driver.control.webhooks())).await?))
}

/// Add a webhook. Only this reply has its secret.
#[utoipa::path(post, path = "/v1/webhooks", request_body = NewWebhook, responses((status = 200, body = Webhook), Refusals))]
pub async fn add_webhook(
    State(app): State<Arc<App>>,
    caller: Caller,
    Payload(new): Payload<NewWebhook>,
) -> Reply<Webhook> {
    new.url.parse::<errands::Url>().map_err(Error::invalid)?;
    let (deed, secret) = (format!("add the webhook {}", new.name), errands::new_signing_secret()?);
    let added = app.driver.administer(
        &caller,
        deed,
        |control, now| control.add_webhook(now, new, secret),
        |_, it| Ok(it),
    );
    Ok(Json(added.await?))
}

/// Remove a webhook, and all that waits for it
#[utoipa::path(delete, path = "/v1/webhooks/{webhook}", params(WebhookPath), responses((status = 200, body = Webhook), Refusals))]
pub async fn remove_webhook(
    State(app): State<Arc<App>>,
    caller: Caller,
    WebhookPath(name): WebhookPath,
) -> Reply<Webhook> {
    let deed = format!("remove the webhook {name}");
    let removed = app.driver.administer(
        &caller,
        deed,
        move |control, _| control.remove_webhook(&name),
        |_, it| Ok(it),
    );
    Ok(Json(removed.await?))
}
