//! Each webhook's queue of notices. A notice is stored with the change that it tells of, and stays
//! until it is delivered, too old, or pushed out. Sending it is the server's business.

use std::collections::BTreeMap;

use ganger_api::{self as api, Error};
use ganger_core::{Change, Dates, Time};
use ganger_spec::{Name, Span};
use ganger_store::{Read, Store, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Controller, encode::Writes, keys, load, unavailable, view};

const MOST_WEBHOOKS: usize = 32;
const MOST_WAITING: u64 = 10_000;
const LONGEST_WAIT: Span = Span::secs(24 * 3600);
const LONGEST_SETTING: usize = 4096;
const USUAL_EVENTS: [&str; 6] = [
    "job.ended",
    "service.deploy_succeeded",
    "service.deploy_failed",
    "service.crash_loop",
    "service.crash_loop_ended",
    "template.run_skipped",
];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Hook {
    name: Name,
    url: String,
    events: Vec<String>,
    secret: String,
    created: Time,
    /// The notices that wait, by number.
    waiting: std::ops::Range<u64>,
    dropped: u64,
    #[serde(skip)]
    error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Notice {
    at: Time,
    body: Value,
}

/// The notice whose turn it is.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub webhook: Name,
    /// The same each time that it is sent, and no other's.
    pub id: String,
    pub url: String,
    pub secret: String,
    pub body: String,
    at: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Webhooks {
    hooks: BTreeMap<Name, Hook>,
    unsaved: Vec<Name>,
}

fn is_known(event: &str) -> bool {
    match event.split_once('.') {
        Some(("job" | "service" | "template", "*")) => true,
        Some(("job", kind)) => ganger_core::EventKind::KINDS.contains(&kind),
        Some(("service" | "template", kind)) => {
            serde_json::from_value::<ganger_services::Kind>(kind.into()).is_ok()
        }
        _ => event == "*",
    }
}

impl Hook {
    fn wants(&self, kind: &str) -> bool {
        self.events
            .iter()
            .any(|it| it.strip_suffix('*').map_or(it == kind, |start| kind.starts_with(start)))
    }

    fn first_id(&self) -> String {
        format!("msg_{}_{}", self.created.0, self.waiting.start)
    }

    fn take_first(&mut self, writes: &mut Writes, is_dropped: bool) {
        if let Some(number) = self.waiting.next() {
            writes.delete(keys::notices(&self.name).u64(number));
            self.dropped += u64::from(is_dropped);
        }
    }

    fn describe(&self) -> api::Webhook {
        let Self { name, url, events, waiting, dropped, error, .. } = self.clone();
        let (delivered, waiting) = (waiting.start - dropped, waiting.end - waiting.start);
        api::Webhook { name, url, events, waiting, delivered, dropped, error, secret: None }
    }
}

impl Webhooks {
    pub fn restore(store: &impl Read) -> Result<Self, StoreError> {
        let hooks: Vec<Hook> = load::collect(store, keys::webhooks(), load::decode)?;
        Ok(Self {
            hooks: hooks.into_iter().map(|hook| (hook.name.clone(), hook)).collect(),
            unsaved: Vec::new(),
        })
    }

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
            writes.put(keys::notices(&hook.name).u64(hook.waiting.end), &Notice { at, body });
            hook.waiting.end += 1;
            if hook.waiting.end - hook.waiting.start > MOST_WAITING {
                hook.take_first(writes, true);
            }
            if !self.unsaved.contains(&hook.name) {
                self.unsaved.push(hook.name.clone());
            }
        }
    }

    /// A service speaks for its instances.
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
                let data = || json!({"event": view::event(dates, event), "job": view::summary(dates, job, &job.run, None)});
                self.announce(writes, dates, event.at, &format!("job.{}", event.what.kind()), data);
            }
        }
    }

    /// Says whether any has changed.
    pub fn save(&mut self, writes: &mut Writes) -> bool {
        let unsaved = std::mem::take(&mut self.unsaved);
        unsaved.iter().for_each(|name| writes.set(keys::webhook(name), self.hooks.get(name)));
        !unsaved.is_empty()
    }
}

impl<S: Store> Controller<S> {
    pub fn webhooks(&self) -> Vec<api::Webhook> {
        self.webhooks.hooks.values().map(Hook::describe).collect()
    }

    pub fn add_webhook(
        &mut self,
        now: Time,
        new: api::NewWebhook,
        secret: String,
    ) -> Result<api::Webhook, Error> {
        let api::NewWebhook { name, url, mut events } = new;
        if let Some(bad) = events.iter().find(|it| !is_known(it)) {
            return Err(Error::invalid(format!(
                "{bad:?} is no type of event, such as `job.ended` or `service.*`"
            )));
        }
        if url.len().max(events.concat().len()) > LONGEST_SETTING {
            return Err(Error::invalid(format!(
                "a URL or a list of events has at most {LONGEST_SETTING} bytes"
            )));
        }
        match &self.webhooks.hooks {
            hooks if hooks.contains_key(&name) => {
                return Err(Error::conflict(format!("there is a webhook {name} already")));
            }
            hooks if hooks.len() >= MOST_WEBHOOKS => {
                return Err(Error::conflict(format!(
                    "there can be {MOST_WEBHOOKS} webhooks at most"
                )));
            }
            _ => {}
        }
        if events.is_empty() {
            events = USUAL_EVENTS.map(String::from).into();
        }
        // It tells this webhook's notices from all others.
        let created = self
            .webhooks
            .hooks
            .values()
            .map(|it| it.created + Span::micros(1))
            .fold(now, Time::max);
        let hook = Hook {
            name: name.clone(),
            url,
            events,
            secret,
            created,
            waiting: 0..0,
            dropped: 0,
            error: None,
        };
        let made = api::Webhook { secret: Some(hook.secret.clone()), ..hook.describe() };
        self.webhooks.hooks.insert(name.clone(), hook);
        self.webhooks.unsaved.push(name);
        Ok(made)
    }

    /// Returns it as it was.
    pub fn remove_webhook(&mut self, name: &Name) -> Result<api::Webhook, Error> {
        let hook = self.webhooks.hooks.remove(name);
        let hook = hook.ok_or_else(|| Error::not_found(format!("there is no webhook {name}")))?;
        hook.waiting.clone().for_each(|number| self.writes.delete(keys::notices(name).u64(number)));
        self.webhooks.unsaved.push(name.clone());
        Ok(hook.describe())
    }

    /// Only straight after a commit, when all that waits is in the store.
    pub fn next_delivery(&self, name: &Name) -> Result<Option<Delivery>, Error> {
        let Some(hook) = self.webhooks.hooks.get(name).filter(|it| !it.waiting.is_empty()) else {
            return Ok(None);
        };
        let notice = load::get(&self.store, keys::notices(name).u64(hook.waiting.start))
            .map_err(unavailable)?;
        // One that a repair could not save is as good as too old.
        let Notice { at, body } = notice.unwrap_or(Notice { at: Time(0), body: Value::Null });
        let (webhook, url, secret) = (name.clone(), hook.url.clone(), hook.secret.clone());
        Ok(Some(Delivery { webhook, id: hook.first_id(), url, secret, body: body.to_string(), at }))
    }

    /// A notice that failed stays first in line, unless it is too old.
    pub fn hear_webhook(&mut self, now: Time, delivery: &Delivery, outcome: Result<(), String>) {
        let hook = self.webhooks.hooks.get_mut(&delivery.webhook);
        let Some(hook) = hook.filter(|hook| hook.first_id() == delivery.id) else { return };
        hook.error = outcome.err();
        if hook.error.is_none() || delivery.is_too_old(now) {
            hook.take_first(&mut self.writes, hook.error.is_some());
            self.webhooks.unsaved.push(delivery.webhook.clone());
        }
    }
}

impl Delivery {
    pub fn is_too_old(&self, now: Time) -> bool {
        now.since(self.at) > LONGEST_WAIT
    }
}
