//! The request that creates or changes what lasts: queues, definitions, services and stored jobs.

use ganger_api::{self as api, Error};
use ganger_core::Time;
use ganger_store::Store;

use crate::{Admitted, Controller, keys};

impl<S: Store> Controller<S> {
    /// Takes all or nothing. `admitted` stands for the request's services and templates.
    pub fn apply(
        &mut self,
        now: Time,
        request: api::Apply,
        admitted: Admitted,
    ) -> Result<Vec<api::Applied>, Error> {
        self.check_lasting(&admitted, &request.queues)?;
        let stored = self.weigh_definitions(&request.definitions)?;
        let queues = self.apply_queues(now, request.queues)?;
        for definition in &request.definitions {
            self.writes.put(keys::definition(&definition.kind, &definition.name), definition);
        }
        let lasting =
            admitted.all.into_iter().map(|it| self.apply_lasting(now, &admitted.owner, it));
        Ok([queues, stored, lasting.collect()].concat())
    }
}
