//! Who is calling, and what they may do. Every decision is made in `policy`.

mod credential;
mod keyring;
mod policy;

use ganger_api::{AccessRole, Error, Rights};
use ganger_spec::Name;
use subtle::ConstantTimeEq;

pub use self::{
    credential::Credential,
    keyring::{Keyring, Revocation, hash, new_secret},
    policy::Need,
};
use crate::app::App;

#[derive(Debug, Clone)]
pub struct Caller {
    /// It owns the jobs that it submits, and is the namespace in which it names jobs.
    pub name: Name,
    rights: Rights,
}

impl Caller {
    pub fn admin(name: Name) -> Self {
        Self { name, rights: AccessRole::Admin.into() }
    }
}

/// A caller who has a token also gets the means to learn that it is revoked.
pub fn authenticate(
    app: &App,
    credential: &Credential,
) -> Result<(Caller, Option<Revocation>), Error> {
    match credential {
        Credential::Socket => Ok((Caller::admin(app.host.account.clone()), None)),
        Credential::Vouched { secret, account } => {
            let is_peer = hash(secret).ct_eq(&hash(&app.host.peer_secret));
            match is_peer.into() {
                true => Ok((Caller::admin(account.clone()), None)),
                false => Err(Error::unauthenticated("that is not the controllers' secret")),
            }
        }
        Credential::Token(secret) => {
            let (token, revocation) = app.keyring.find(secret)?;
            Ok((Caller { name: token.name, rights: token.rights }, Some(revocation)))
        }
    }
}
