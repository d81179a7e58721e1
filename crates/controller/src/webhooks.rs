//! Each webhook's queue of notifications. A notification is stored in the same commit as the change
//! that it reports, and stays until it is delivered, too old, or pushed out. The server does the
//! sending.

use std::collections::BTreeMap;

use ganger_api::{self as api, Error};
use ganger_core::{Change, Dates, Time};
use ganger_spec::{Name, Span};
use ganger_store::{Read, StoreError};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    keys,
    schema::{self, Notification, WebhookRecord},
    storage::{Writes, read},
    view,
};

const MAX_WEBHOOKS: usize = 32;
const MAX_WAITING: u64 = 10_000;
const DELIVERY_TIMEOUT: Span = Span::secs(24 * 3600);
const MAX_SETTING_BYTES: usize = 4096;
const DEFAULT_EVENTS: [&str; 6] = [
    "job.ended",
    "service.deploy_succeeded",
    "service.deploy_failed",
    "service.crash_loop",
    "service.crash_loop_ended",
    "template.run_skipped",
];

/// The notification that is first in a webhook's queue, with all that is needed to send it.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub webhook: Name,
    /// An id that is the same each time this notification is sent, and that no other has.
    pub id: String,
    pub url: String,
    pub secret: String,
    pub body: String,
    at: Time,
}

/// All webhooks. Their queues are only in the store.
#[derive(Debug, Default)]
pub struct Webhooks {
    hooks: BTreeMap<Name, WebhookRecord>,
    unsaved: Vec<Name>,
}

/// Whether a pattern names a type of event, or a group of them.
fn is_known(event: &str) -> bool {
    match event.split_once('.') {
        Some(("job" | "service" | "template", "*")) => true,
        Some(("job", kind)) => ganger_core::EventKind::KINDS.contains(&kind),
        Some(("service" | "template", kind)) => {
            serde_json::from_value::<ganger_services::EventKind>(kind.into()).is_ok()
        }
        _ => event == "*",
    }
}

impl WebhookRecord {
    fn wants(&self, kind: &str) -> bool {
        self.events.iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(prefix) => kind.starts_with(prefix),
            None => pattern == kind,
        })
    }

    fn first_id(&self) -> String {
        format!("msg_{}_{}", self.created.0, self.waiting.start)
    }

    fn remove_first(&mut self, writes: &mut Writes) {
        if let Some(number) = self.waiting.next() {
            writes.delete(keys::notifications(&self.name).u64(number));
        }
    }

    /// Gives up on the first notification, of which there must be one.
    fn drop_first(&mut self, writes: &mut Writes) {
        self.remove_first(writes);
        self.dropped += 1;
    }

    fn describe(&self) -> api::Webhook {
        api::Webhook {
            name: self.name.clone(),
            url: self.url.clone(),
            events: self.events.clone(),
            waiting: self.waiting.end - self.waiting.start,
            delivered: self.waiting.start - self.dropped,
            dropped: self.dropped,
            error: self.error.clone(),
            secret: None,
        }
    }
}

impl Webhooks {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let hooks: Vec<WebhookRecord> = read::collect(store, keys::webhooks(), schema::decode)?;
        Ok(Self {
            hooks: hooks.into_iter().map(|hook| (hook.name.clone(), hook)).collect(),
            unsaved: Vec::new(),
        })
    }

    /// Queues an event for each webhook that wants its kind.
    pub fn announce<T: Serialize>(
        &mut self,
        writes: &mut Writes,
        dates: &Dates,
        at: Time,
        kind: &str,
        data: impl Fn() -> T,
    ) {
        for hook in self.hooks.values_mut().filter(|hook| hook.wants(kind)) {
            let body = json!({"type": kind, "timestamp": dates.timestamp(at), "data": data()});
            writes.put(
                keys::notifications(&hook.name).u64(hook.waiting.end),
                &Notification { at, body },
            );
            hook.waiting.end += 1;
            if hook.waiting.end - hook.waiting.start > MAX_WAITING {
                hook.drop_first(writes);
            }
            if !self.unsaved.contains(&hook.name) {
                self.unsaved.push(hook.name.clone());
            }
        }
    }

    /// Queues the events of jobs. Those of instances are left out, since their service reports on
    /// them.
    pub fn announce_jobs(&mut self, writes: &mut Writes, dates: &Dates, changes: &[Change]) {
        if self.hooks.is_empty() {
            return;
        }

        let records = changes.iter().filter_map(|change| match change {
            Change::Job(record) => Some((record.id, record)),
            _ => None,
        });
        let records: BTreeMap<_, _> = records.collect();
        for change in changes {
            if let Change::Event(event) = change
                && let Some(job) = records.get(&event.job)
                && !job.origin.is_some_and(|origin| origin.is_instance())
            {
                let data = || {
                    let summary = view::summary(dates, job, &job.run, None);
                    json!({"event": view::event(dates, event), "job": summary})
                };
                self.announce(writes, dates, event.at, &format!("job.{}", event.what.kind()), data);
            }
        }
    }

    /// Writes the webhooks that have changed, and returns whether there were any.
    pub fn save(&mut self, writes: &mut Writes) -> bool {
        let unsaved = std::mem::take(&mut self.unsaved);
        for name in &unsaved {
            writes.set(keys::webhook(name), self.hooks.get(name));
        }
        !unsaved.is_empty()
    }

    pub fn list(&self) -> Vec<api::Webhook> {
        self.hooks.values().map(WebhookRecord::describe).collect()
    }

    pub fn add(
        &mut self,
        now: Time,
        new: api::NewWebhook,
        secret: String,
    ) -> Result<api::Webhook, Error> {
        self.check_new(&new)?;
        let api::NewWebhook { name, url, mut events } = new;
        if events.is_empty() {
            events = DEFAULT_EVENTS.map(String::from).into();
        }
        let created =
            self.hooks.values().map(|other| other.created + Span::micros(1)).fold(now, Time::max);
        let hook = WebhookRecord {
            name: name.clone(),
            url,
            events,
            secret,
            created,
            waiting: 0..0,
            dropped: 0,
            error: None,
        };
        let described = api::Webhook { secret: Some(hook.secret.clone()), ..hook.describe() };
        self.hooks.insert(name.clone(), hook);
        self.unsaved.push(name);
        Ok(described)
    }

    fn check_new(&self, new: &api::NewWebhook) -> Result<(), Error> {
        let api::NewWebhook { name, url, events } = new;
        if let Some(bad) = events.iter().find(|pattern| !is_known(pattern)) {
            return Err(Error::invalid(format!(
                "{bad:?} is no type of event, such as `job.ended` or `service.*`"
            )));
        }
        if url.len().max(events.concat().len()) > MAX_SETTING_BYTES {
            return Err(Error::invalid(format!(
                "a URL or a list of events has at most {MAX_SETTING_BYTES} bytes"
            )));
        }
        if self.hooks.contains_key(name) {
            return Err(Error::conflict(format!("there is a webhook {name} already")));
        }
        if self.hooks.len() >= MAX_WEBHOOKS {
            return Err(Error::conflict(format!("there can be {MAX_WEBHOOKS} webhooks at most")));
        }
        Ok(())
    }

    pub fn remove(&mut self, writes: &mut Writes, name: &Name) -> Option<api::Webhook> {
        let hook = self.hooks.remove(name)?;
        for number in hook.waiting.clone() {
            writes.delete(keys::notifications(name).u64(number));
        }
        self.unsaved.push(name.clone());
        Some(hook.describe())
    }

    pub fn next_delivery(
        &self,
        store: &impl Read,
        name: &Name,
    ) -> Result<Option<Delivery>, StoreError> {
        let Some(hook) = self.hooks.get(name).filter(|hook| !hook.waiting.is_empty()) else {
            return Ok(None);
        };
        let stored = read::get(store, keys::notifications(name).u64(hook.waiting.start))?;
        // A notification that a repair could not save is treated as too old.
        let Notification { at, body } =
            stored.unwrap_or(Notification { at: Time(0), body: Value::Null });
        Ok(Some(Delivery {
            webhook: name.clone(),
            id: hook.first_id(),
            url: hook.url.clone(),
            secret: hook.secret.clone(),
            body: body.to_string(),
            at,
        }))
    }

    pub fn finish_delivery(
        &mut self,
        writes: &mut Writes,
        now: Time,
        delivery: &Delivery,
        outcome: Result<(), String>,
    ) {
        let hook = self.hooks.get_mut(&delivery.webhook);
        let Some(hook) = hook.filter(|hook| hook.first_id() == delivery.id) else { return };
        hook.error = outcome.err();
        if hook.error.is_none() {
            hook.remove_first(writes);
        } else if delivery.is_too_old(now) {
            hook.drop_first(writes);
        } else {
            return;
        }
        self.unsaved.push(delivery.webhook.clone());
    }
}

impl Delivery {
    pub fn is_too_old(&self, now: Time) -> bool {
        now.since(self.at) > DELIVERY_TIMEOUT
    }
}
