//! Delivers each webhook's notices in order, signed as the Standard Webhooks specification has it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{StreamExt, stream::FuturesUnordered};
use ganger_api::Error;
use ganger_controller::Delivery;
use ganger_spec::Name;
use ring::hmac;

use super::post::Poster;
use crate::{app::App, driver::Control, host::random};

const SECRET_PREFIX: &str = "whsec_";
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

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

pub async fn serve(app: &Arc<App>, poster: &Poster) {
    let mut changes = app.watchers.subscribe_to_webhooks();
    let (mut busy, mut open) = (BTreeSet::new(), FuturesUnordered::new());
    loop {
        let hooks =
            app.driver.ask(|driver| Ok(driver.control.webhooks())).await.unwrap_or_default();
        for hook in
            hooks.into_iter().filter(|hook| hook.waiting > 0 && busy.insert(hook.name.clone()))
        {
            open.push(drain(app, poster, hook.name));
        }
        tokio::select! {
            _ = changes.changed() => {}
            Some(name) = open.next() => drop(busy.remove(&name)),
        }
    }
}

/// Returns when nothing waits.
async fn drain(app: &Arc<App>, poster: &Poster, name: Name) -> Name {
    let mut pause = FIRST_PAUSE;
    loop {
        let (hook, mut secret) = (name.clone(), None);
        let outcome = match app.driver.ask(move |driver| driver.control.next_delivery(&hook)).await
        {
            Ok(None) => return name,
            Ok(Some(delivery)) => {
                secret = Some(delivery.secret.clone());
                deliver(app, poster, delivery).await
            }
            Err(error) => Err(error.message),
        };
        let Err(error) = outcome else {
            pause = FIRST_PAUSE;
            continue;
        };
        if pause == FIRST_PAUSE {
            tracing::warn!("the webhook {name} failed, and is tried again: {error}");
        }
        let is_replaced =
            tokio::time::timeout(pause, until_replaced(app, &name, secret)).await.is_ok();
        pause = if is_replaced { FIRST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
    }
}

/// A webhook that is removed and added again does not sit out the old one's pause.
async fn until_replaced(app: &Arc<App>, name: &Name, secret: Option<String>) {
    let mut changes = app.watchers.subscribe_to_webhooks();
    loop {
        let hook = name.clone();
        let next = app.driver.ask(move |driver| driver.control.next_delivery(&hook)).await;
        if next.is_ok_and(|next| next.map(|it| it.secret) != secret) {
            return;
        }
        let _ = changes.changed().await;
    }
}

/// An error calls for a pause.
async fn deliver(app: &Arc<App>, poster: &Poster, delivery: Delivery) -> Result<(), String> {
    let (Delivery { id, url, secret, body, .. }, now) = (&delivery, app.clock.now());
    let second = jiff::Timestamp::now().as_second();
    let headers = [
        ("webhook-id", id.clone()),
        ("webhook-timestamp", second.to_string()),
        ("webhook-signature", sign(secret, id, second, body)),
    ];
    let is_too_old = delivery.is_too_old(now);
    let outcome = match is_too_old {
        true => Err("a notice waited for more than a day, and is dropped".into()),
        false => poster.post(url, &headers, body.clone()).await,
    };
    let told = outcome.clone();
    let hear = move |control: &mut Control, now| {
        control.hear_webhook(now, &delivery, told);
        Ok(())
    };
    app.driver.change_then(hear, |_, ()| Ok(())).await.map_err(|error| error.message)?;
    if is_too_old { Ok(()) } else { outcome }
}
