//! Requests about API tokens. Tokens are few, so the controller has all of them in memory too.

use ganger_api::{Error, Token};
use ganger_spec::Name;
use ganger_store::Store;

use crate::{controller::Controller, error::no_such, keys, schema::TokenRecord};

impl<S: Store> Controller<S> {
    /// All tokens in order of name, including those that are not committed yet.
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

    /// Revokes a token, and returns it as it was.
    pub fn revoke_token(&mut self, name: &Name) -> Result<Token, Error> {
        let record = self.tokens.remove(name);
        let record = record.ok_or_else(|| no_such("token", name, self.tokens.keys()))?;
        self.writes.delete(keys::token(name));
        Ok(record.token)
    }
}
