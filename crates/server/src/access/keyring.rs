//! The tokens that are valid now, as the controller's thread has last committed them.

use std::fmt::Write;

use ganger_api::{Error, Token};
use ganger_controller::TokenRecord;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use crate::os::random;

/// Lets people, and programs that look for leaked secrets, tell what a token is.
const PREFIX: &str = "ganger_";

/// The hashes of the valid tokens. Requests are checked here, without a trip to the controller.
#[derive(Default)]
pub struct Keyring(watch::Sender<Vec<TokenRecord>>);

/// Lets an open request learn that its token is no longer valid.
pub struct Revocation {
    valid: watch::Receiver<Vec<TokenRecord>>,
    hash: [u8; 32],
}

pub fn new_secret() -> Result<String, Error> {
    let mut secret = PREFIX.to_owned();
    for byte in random::<32>()? {
        let _ = write!(secret, "{byte:02x}");
    }
    Ok(secret)
}

/// A secret of 256 random bits cannot be guessed, so a fast hash with no salt will do.
pub fn hash(secret: &str) -> [u8; 32] {
    digest(&SHA256, secret.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

impl Keyring {
    pub fn replace<'a>(&self, records: impl Iterator<Item = &'a TokenRecord>) {
        self.0.send_replace(records.cloned().collect());
    }

    pub fn list(&self) -> Vec<Token> {
        self.0.borrow().iter().map(|record| record.token.clone()).collect()
    }

    pub(super) fn find(&self, secret: &str) -> Result<(Token, Revocation), Error> {
        let valid = self.0.subscribe();
        let hash = hash(secret);
        let has_hash = |record: &&TokenRecord| record.hash.ct_eq(&hash).into();
        let token = valid.borrow().iter().find(has_hash).map(|record| record.token.clone());
        let unknown = || Error::unauthenticated("the token is unknown, or has been revoked");
        Ok((token.ok_or_else(unknown)?, Revocation { valid, hash }))
    }
}

impl Revocation {
    /// Waits until the token is revoked or the term ends, and returns the error to reply with.
    pub async fn wait(mut self) -> Error {
        match self.valid.wait_for(|valid| valid.iter().all(|record| record.hash != self.hash)).await
        {
            Ok(_) => Error::unauthenticated("the token has been revoked"),
            Err(_) => Error::unavailable("this controller has ceased to lead"),
        }
    }
}
