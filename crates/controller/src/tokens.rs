//! Stored tokens. They are few, so all of them are in memory too.

use std::collections::BTreeMap;

use ganger_api::{Error, Token};
use ganger_spec::Name;
use ganger_store::{Read, Store, StoreError};
use serde::{Deserialize, Serialize};

use crate::{Controller, keys, load, lookup::no_such};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub token: Token,
    /// The SHA-256 of the secret.
    pub hash: [u8; 32],
}

pub(crate) fn load_all(store: &impl Read) -> Result<BTreeMap<Name, TokenRecord>, StoreError> {
    let records: Vec<TokenRecord> = load::collect(store, keys::tokens(), load::decode)?;
    Ok(records.into_iter().map(|record| (record.token.name.clone(), record)).collect())
}

impl<S: Store> Controller<S> {
    /// In order of name, uncommitted changes included.
    pub fn tokens(&self) -> impl Iterator<Item = &TokenRecord> {
        self.tokens.values()
    }

    pub fn create_token(&mut self, record: TokenRecord) -> Result<(), Error> {
        let name = record.token.name.clone();
        if self.tokens.contains_key(&name) {
            return Err(Error::conflict(format!("there is a token `{name}`; revoke it first")));
        }
        self.writes.put(keys::token(&name), &record);
        self.tokens.insert(name, record);
        Ok(())
    }

    /// Returns the token as it was.
    pub fn revoke_token(&mut self, name: &Name) -> Result<Token, Error> {
        let record = self.tokens.remove(name);
        let record = record.ok_or_else(|| no_such("token", name, self.tokens.keys()))?;
        self.writes.delete(keys::token(name));
        Ok(record.token)
    }
}
