//! Delivers each webhook's notices in order, signed as the Standard Webhooks specification has it.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{StreamExt, stream::FuturesUnordered};
use ganger_api::Error;
use ganger_controller::Delivery;
use ganger_spec::Name;
use ring::hmac;
use tokio::time::timeout;
use tracing::Instrument;

use super::post::Poster;
use crate::{os::random, term::Term};

const SECRET_PREFIX: &str = "whsec_";
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);

pub fn new_signing_secret() -> Result<String, Error> {
    Ok(format!("{SECRET_PREFIX}{}", STANDARD.encode(random::<32>()?)))
}

fn sign(secret: &str, id: &str, second: i64, body: &str) -> String {
    let key = STANDARD.decode(secret.trim_start_matches(SECRET_PREFIX)).unwrap_or_default();
    let tag = hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, &key),
        format!("{id}.{second}.{body}").as_bytes(),
    );
    format!("v1,{}", STANDARD.encode(tag))
}

/// Delivers to all webhooks side by side, so that one that is slow holds up no other.
pub async fn serve(term: &Arc<Term>, poster: &Poster) {
    let mut changes = term.watchers.subscribe_to_webhooks();
    let mut busy = BTreeSet::new();
    let mut under_way = FuturesUnordered::new();
    loop {
        let hooks = term.controller.ask(|thread| Ok(thread.controller.webhooks())).await;
        for hook in hooks.unwrap_or_default() {
            if hook.waiting > 0 && busy.insert(hook.name.clone()) {
                let span = tracing::debug_span!("webhook", name = %hook.name);
                under_way.push(drain(term, poster, hook.name).instrument(span));
            }
        }
        tokio::select! {
            _ = changes.changed() => {}
            Some(name) = under_way.next() => drop(busy.remove(&name)),
        }
    }
}

/// Delivers a webhook's notices until none waits, backing off after each failure.
async fn drain(term: &Arc<Term>, poster: &Poster, name: Name) -> Name {
    let mut backoff = FIRST_BACKOFF;
    loop {
        let mut secret = None;
        let outcome = match next_delivery(term, &name).await {
            Ok(None) => return name,
            Ok(Some(delivery)) => {
                secret = Some(delivery.secret.clone());
                deliver(term, poster, delivery).await
            }
            Err(error) => Err(error.message),
        };
        let Err(error) = outcome else {
            backoff = FIRST_BACKOFF;
            continue;
        };
        if backoff == FIRST_BACKOFF {
            tracing::warn!("the webhook {name} failed, and is tried again: {error}");
        }
        let is_replaced = timeout(backoff, until_replaced(term, &name, secret)).await.is_ok();
        backoff = if is_replaced { FIRST_BACKOFF } else { (backoff * 2).min(LONGEST_BACKOFF) };
    }
}

async fn next_delivery(term: &Term, name: &Name) -> Result<Option<Delivery>, Error> {
    let name = name.clone();
    term.controller.ask(move |thread| thread.controller.next_delivery(&name)).await
}

/// A webhook that is removed and added again does not sit out the old one's backoff.
async fn until_replaced(term: &Arc<Term>, name: &Name, secret: Option<String>) {
    let mut changes = term.watchers.subscribe_to_webhooks();
    loop {
        let next = next_delivery(term, name).await;
        if next.is_ok_and(|next| next.map(|delivery| delivery.secret) != secret) {
            return;
        }
        let _ = changes.changed().await;
    }
}

/// Posts one notice, and tells the controller how that went. An error calls for a backoff.
async fn deliver(term: &Term, poster: &Poster, delivery: Delivery) -> Result<(), String> {
    let Delivery { id, url, secret, body, .. } = &delivery;
    let second = jiff::Timestamp::now().as_second();
    let headers = [
        ("webhook-id", id.clone()),
        ("webhook-timestamp", second.to_string()),
        ("webhook-signature", sign(secret, id, second, body)),
    ];
    let is_too_old = delivery.is_too_old(term.clock.now());
    let began = Instant::now();
    let outcome = if is_too_old {
        Err("a notice waited for more than a day, and is dropped".into())
    } else {
        poster.post(url, &headers, body.clone()).await
    };
    tracing::debug!(notice = %id, ?outcome, duration = ?began.elapsed(), "posted");
    let reported = outcome.clone();
    let report = term.controller.commit(move |controller, now| {
        controller.report_delivery(now, &delivery, reported);
        Ok(())
    });
    report.await.map_err(|error| error.message)?;
    if is_too_old { Ok(()) } else { outcome }
}
