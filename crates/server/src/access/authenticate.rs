//! From a credential to a caller.

use ganger_api::{AccessRole, Error, Token};
use ganger_linux::Account;
use subtle::ConstantTimeEq;

use super::{Caller, Credential, Keyring, Revocation, hash};
use crate::{os::blocking, server_state::ServerState};

/// Verifies a credential. A caller who has a token also gets the means to learn that it is revoked.
pub async fn authenticate(
    server: &ServerState,
    keyring: &Keyring,
    credential: &Credential,
) -> Result<(Caller, Option<Revocation>), Error> {
    match credential {
        Credential::Socket => Ok((Caller::admin(server.account.clone()), None)),
        Credential::Peer(caller) => Ok((Caller::clone(caller), None)),
        Credential::Vouched { secret, account } => {
            if hash(secret).ct_eq(&hash(&server.peer_secret)).into() {
                Ok((Caller::admin(account.clone()), None))
            } else {
                Err(Error::unauthenticated("that is not the controllers' secret"))
            }
        }
        Credential::Token(secret) => {
            let (token, revocation) = keyring.find(secret)?;
            Ok((holder_of(token, server).await?, Some(revocation)))
        }
    }
}

async fn holder_of(token: Token, server: &ServerState) -> Result<Caller, Error> {
    let Token { name, rights, account, .. } = token;
    if server.sharing.is_none() {
        return Ok(Caller::of_token(name, rights));
    }
    match account {
        Some(account) => {
            let account = blocking(move || Account::named(&account).map_err(Error::forbidden));
            Ok(Caller::of_account(account.await?, rights))
        }
        None if rights.role > AccessRole::Viewer => {
            Err(Error::forbidden("the token has no account, which a shared server needs"))
        }
        None => Ok(Caller::of_token(name, rights)),
    }
}
