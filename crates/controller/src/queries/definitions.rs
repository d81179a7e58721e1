//! Lists the stored definitions.

use ganger_api::{Definition, Error};
use ganger_store::Read;

use crate::{error::unavailable, keys, schema, storage::read};

/// Every definition, by kind and name.
pub fn list(store: &impl Read) -> Result<Vec<Definition>, Error> {
    read::collect(store, keys::definitions(), schema::decode).map_err(unavailable)
}
