//! Stored definitions. They are no business of the core's.

use ganger_api::{Applied, AppliedKind, ApplyOutcome, Definition, Error};
use ganger_spec::Name;
use ganger_store::{MAX_VALUE_BYTES, Read, Store};

use crate::{Controller, keys, load, schema, unavailable};

pub fn list(store: &impl Read) -> Result<Vec<Definition>, Error> {
    load::collect(store, keys::definitions(), load::decode).map_err(unavailable)
}

impl<S: Store> Controller<S> {
    /// What storing each would do. It changes nothing.
    pub(crate) fn weigh_definitions(&self, all: &[Definition]) -> Result<Vec<Applied>, Error> {
        let weigh = |definition: &Definition| {
            let Definition { kind, name, .. } = definition;
            if schema::encode(definition).len() > MAX_VALUE_BYTES {
                let most = MAX_VALUE_BYTES >> 10;
                return Err(Error::invalid(format!("the {kind} {name} is larger than {most} KiB")));
            }
            let outcome = match self.definition(kind, name)? {
                None => ApplyOutcome::Created,
                Some(stored) if stored == *definition => ApplyOutcome::Unchanged,
                Some(_) => ApplyOutcome::Changed,
            };
            Ok(Applied {
                kind: AppliedKind::Definition,
                name: name.clone(),
                outcome,
                id: None,
                operation: None,
            })
        };
        all.iter().map(weigh).collect()
    }

    /// Returns the definition as it was.
    pub fn remove_definition(&mut self, kind: &Name, name: &Name) -> Result<Definition, Error> {
        let missing = || Error::not_found(format!("there is no {kind} {name}"));
        let last = self.definition(kind, name)?.ok_or_else(missing)?;
        self.writes.delete(keys::definition(kind, name));
        Ok(last)
    }

    fn definition(&self, kind: &Name, name: &Name) -> Result<Option<Definition>, Error> {
        load::get(&self.store, keys::definition(kind, name)).map_err(unavailable)
    }
}
