//! Routes about webhooks.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Error, NewWebhook, Webhook};

use super::http::{Payload, Refusals, Reply, WebhookPath};
use crate::{access::Caller, hooks, term::Term};

/// List webhooks
#[utoipa::path(get, path = "/v1/webhooks", responses((status = 200, body = Vec<Webhook>), Refusals))]
pub async fn list_webhooks(State(term): State<Arc<Term>>) -> Reply<Vec<Webhook>> {
    Ok(Json(term.controller.ask(|thread| Ok(thread.controller.webhooks())).await?))
}

/// Add a webhook. Only this reply has its secret.
#[utoipa::path(post, path = "/v1/webhooks", request_body = NewWebhook, responses((status = 200, body = Webhook), Refusals))]
pub async fn add_webhook(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Payload(new): Payload<NewWebhook>,
) -> Reply<Webhook> {
    new.url.parse::<hooks::Url>().map_err(Error::invalid)?;
    let action = format!("add the webhook {}", new.name);
    let secret = hooks::new_signing_secret()?;
    let added = term.controller.administer(
        &caller,
        action,
        |controller, now| controller.add_webhook(now, new, secret),
        |_, webhook| Ok(webhook),
    );
    Ok(Json(added.await?))
}

/// Remove a webhook, and all that waits for it
#[utoipa::path(delete, path = "/v1/webhooks/{webhook}", params(WebhookPath), responses((status = 200, body = Webhook), Refusals))]
pub async fn remove_webhook(
    State(term): State<Arc<Term>>,
    caller: Caller,
    WebhookPath(name): WebhookPath,
) -> Reply<Webhook> {
    let action = format!("remove the webhook {name}");
    let removed = term.controller.administer(
        &caller,
        action,
        move |controller, _| controller.remove_webhook(&name),
        |_, webhook| Ok(webhook),
    );
    Ok(Json(removed.await?))
}
