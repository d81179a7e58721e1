//! Requests about definitions: manifests that run nothing, and that the core never sees.

use ganger_api::{Applied, AppliedKind, ApplyOutcome, Definition, Error};
use ganger_spec::Name;
use ganger_store::{MAX_VALUE_BYTES, Store};

use crate::{controller::Controller, error::unavailable, keys, schema, storage::read};

impl<S: Store> Controller<S> {
    /// Checks definitions, and says what storing each would do. Nothing is changed.
    pub(super) fn check_definitions(&self, all: &[Definition]) -> Result<Vec<Applied>, Error> {
        let check = |definition: &Definition| {
            let Definition { kind, name, .. } = definition;
            if schema::encode(definition).len() > MAX_VALUE_BYTES {
                let max_kib = MAX_VALUE_BYTES >> 10;
                return Err(Error::invalid(format!(
                    "the {kind} {name} is larger than {max_kib} KiB"
                )));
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
        all.iter().map(check).collect()
    }

    /// Removes a definition, and returns it as it was.
    pub fn remove_definition(&mut self, kind: &Name, name: &Name) -> Result<Definition, Error> {
        let missing = || Error::not_found(format!("there is no {kind} {name}"));
        let last = self.definition(kind, name)?.ok_or_else(missing)?;
        self.writes.delete(keys::definition(kind, name));
        Ok(last)
    }

    fn definition(&self, kind: &Name, name: &Name) -> Result<Option<Definition>, Error> {
        read::get(&self.store, keys::definition(kind, name)).map_err(unavailable)
    }
}
