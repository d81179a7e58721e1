//! Requests about an admin's freeze on launches, and about actions that are disabled.

use ganger_api::{self as api, Error, Restrict, RestrictedAction};
use ganger_core::{Freeze, Time};
use ganger_store::Store;

use crate::{controller::Controller, keys};

const MAX_MESSAGE_BYTES: usize = 1000;

impl<S: Store> Controller<S> {
    pub fn restrictions(&self) -> api::Restrictions {
        let freeze = self
            .core
            .freeze()
            .cloned()
            .map(|Freeze { below, message }| api::Freeze { below, message });
        api::Restrictions { freeze, disabled: self.disabled.clone() }
    }

    pub fn restrict(&mut self, now: Time, change: Restrict) -> Result<(), Error> {
        match change {
            Restrict::Freeze(api::Freeze { message: Some(message), .. })
            | Restrict::Disable { message, .. }
                if message.len() > MAX_MESSAGE_BYTES =>
            {
                return Err(Error::invalid(format!(
                    "a message has at most {MAX_MESSAGE_BYTES} bytes"
                )));
            }
            Restrict::Freeze(api::Freeze { below, message }) => {
                self.core.set_freeze(now, Some(Freeze { below, message }))
            }
            Restrict::Thaw {} => self.core.set_freeze(now, None),
            Restrict::Disable { action, message } => {
                self.disabled.insert(action, message);
            }
            Restrict::Enable { action } => {
                self.disabled.remove(&action);
            }
        }
        self.writes.put(keys::disabled_actions(), &self.disabled);
        Ok(())
    }

    pub(super) fn check_enabled(&self, action: RestrictedAction) -> Result<(), Error> {
        match self.disabled.get(&action) {
            Some(message) => Err(Error::conflict(format!("an admin has disabled that: {message}"))),
            None => Ok(()),
        }
    }
}
