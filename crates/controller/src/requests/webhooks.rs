//! Requests about webhooks, and the server's calls as it delivers their notifications.

use ganger_api::{self as api, Error};
use ganger_core::Time;
use ganger_spec::Name;
use ganger_store::Store;

use crate::{controller::Controller, error::unavailable, webhooks::Delivery};

impl<S: Store> Controller<S> {
    pub fn webhooks(&self) -> Vec<api::Webhook> {
        self.webhooks.list()
    }

    /// Adds a webhook whose requests are signed with `secret`. Only this reply shows the secret.
    pub fn add_webhook(
        &mut self,
        now: Time,
        new: api::NewWebhook,
        secret: String,
    ) -> Result<api::Webhook, Error> {
        self.webhooks.add(now, new, secret)
    }

    /// Removes a webhook with its queue, and returns it as it was.
    pub fn remove_webhook(&mut self, name: &Name) -> Result<api::Webhook, Error> {
        let removed = self.webhooks.remove(&mut self.writes, name);
        removed.ok_or_else(|| Error::not_found(format!("there is no webhook {name}")))
    }

    /// What to send to a webhook next. This must be called straight after a commit, when the whole
    /// queue is in the store.
    pub fn next_delivery(&self, name: &Name) -> Result<Option<Delivery>, Error> {
        self.webhooks.next_delivery(&self.store, name).map_err(unavailable)
    }

    /// Takes the outcome of a delivery. One that failed stays first in line, unless it is too old.
    pub fn report_delivery(&mut self, now: Time, delivery: &Delivery, outcome: Result<(), String>) {
        self.webhooks.finish_delivery(&mut self.writes, now, delivery, outcome);
    }
}
