//! Who is calling, and what they may do. Every decision is made in `policy`.

mod credential;
mod keyring;
mod policy;

use ganger_api::{AccessRole, Error, Identity, Rights, Token};
use ganger_linux::{Account, settings::Peer};
use ganger_spec::Name;
use subtle::ConstantTimeEq;

pub use self::{
    credential::Credential,
    keyring::{Keyring, Revocation, hash, new_secret},
    policy::Need,
};
use crate::{
    Sharing,
    app::{App, blocking},
};

#[derive(Debug, Clone)]
pub struct Caller {
    /// It owns the jobs that it submits, and is the namespace in which it names jobs.
    pub name: Name,
    rights: Rights,
    /// On a shared server, whom its tasks run as. `None` there is root.
    pub account: Option<Account>,
    /// The process that calls, if it is on this machine.
    pub peer: Option<Peer>,
    /// It came with no token, so it is held to no list of queues.
    is_local: bool,
}

impl Caller {
    pub fn admin(name: Name) -> Self {
        Self { name, rights: AccessRole::Admin.into(), account: None, peer: None, is_local: true }
    }

    pub fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), role: self.rights.role }
    }

    /// It may block on the user database.
    pub fn of_peer(uid: u32, sharing: &Sharing) -> Result<Self, Error> {
        let account = Account::of_uid(uid).map_err(Error::forbidden)?;
        let is_admin = uid == 0 || sharing.admin_group.iter().any(|it| account.is_in_group(it));
        let role = if is_admin { AccessRole::Admin } else { AccessRole::Submitter };
        Ok(Self { is_local: true, ..Self::of_account(account, role.into()) })
    }

    fn of_account(account: Account, rights: Rights) -> Self {
        // Made fit to be a name, two accounts could have the same one.
        let name = account
            .name
            .parse()
            .unwrap_or_else(|_| Name::resembling(&format!("uid-{}", account.uid())));
        Self { name, rights, account: Some(account), peer: None, is_local: false }
    }
}

/// A caller who has a token also gets the means to learn that it is revoked.
pub async fn authenticate(
    app: &App,
    credential: &Credential,
) -> Result<(Caller, Option<Revocation>), Error> {
    match credential {
        Credential::Socket => Ok((Caller::admin(app.host.account.clone()), None)),
        Credential::Peer(caller) => Ok((Caller::clone(caller), None)),
        Credential::Vouched { secret, account } => {
            let is_peer = hash(secret).ct_eq(&hash(&app.host.peer_secret));
            match is_peer.into() {
                true => Ok((Caller::admin(account.clone()), None)),
                false => Err(Error::unauthenticated("that is not the controllers' secret")),
            }
        }
        Credential::Token(secret) => {
            let (token, revocation) = app.keyring.find(secret)?;
            let Token { name, rights, account, .. } = token;
            let caller = match (account, &app.host.sharing) {
                (Some(account), Some(_)) => {
                    let account =
                        blocking(move || Account::named(&account).map_err(Error::forbidden));
                    Caller::of_account(account.await?, rights)
                }
                (None, Some(_)) if rights.role > AccessRole::Viewer => {
                    return Err(Error::forbidden(
                        "the token has no account, which a shared server needs",
                    ));
                }
                _ => Caller { name, rights, account: None, peer: None, is_local: false },
            };
            Ok((caller, Some(revocation)))
        }
    }
}
