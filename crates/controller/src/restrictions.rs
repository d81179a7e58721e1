//! An admin's freeze on launches, and actions that are switched off.

use ganger_api::{self as api, Error, Restrict, RestrictedAction};
use ganger_core::{Freeze, Time};
use ganger_store::Store;

use crate::{Controller, keys};

const LONGEST_MESSAGE: usize = 1000;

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
                if message.len() > LONGEST_MESSAGE =>
            {
                return Err(Error::invalid(format!(
                    "a message has at most {LONGEST_MESSAGE} bytes"
                )));
            }
            Restrict::Freeze(api::Freeze { below, message }) => {
                self.core.set_freeze(now, Some(Freeze { below, message }))
            }
            Restrict::Thaw {} => self.core.set_freeze(now, None),
            Restrict::Disable { action, message } => drop(self.disabled.insert(action, message)),
            Restrict::Enable { action } => drop(self.disabled.remove(&action)),
        }
        self.writes.put(keys::disabled(), &self.disabled);
        Ok(())
    }

    pub(crate) fn check_enabled(&self, deed: RestrictedAction) -> Result<(), Error> {
        let refusal =
            |message| Err(Error::conflict(format!("an admin has disabled that: {message}")));
        self.disabled.get(&deed).map_or(Ok(()), refusal)
    }
}
