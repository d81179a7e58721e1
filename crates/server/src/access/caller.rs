//! The sender of a request, once its credential is verified.

use ganger_api::{AccessRole, Error, Identity, Rights};
use ganger_linux::{Account, settings::Peer};
use ganger_spec::Name;

use crate::{Sharing, os::blocking};

/// Who sent a request, and with which rights. Only this module can make one, so a route that holds
/// a caller knows that the request was authenticated. The `check_*` methods authorize it.
#[derive(Debug, Clone)]
pub struct Caller {
    /// The owner of the jobs that the caller submits, and the namespace in which it names jobs.
    pub name: Name,
    pub(super) rights: Rights,
    /// On a shared server, whom its tasks run as. `None` there is root.
    pub account: Option<Account>,
    /// The names of that account's groups, once [`Self::with_groups`] has looked them up.
    pub groups: Vec<String>,
    /// The process that calls, if it is on this machine.
    pub peer: Option<Peer>,
    /// The caller came with no token, so it is held to no list of queues.
    pub(super) is_local: bool,
}

impl Caller {
    pub fn admin(name: Name) -> Self {
        Self {
            name,
            rights: AccessRole::Admin.into(),
            account: None,
            groups: Vec::new(),
            peer: None,
            is_local: true,
        }
    }

    pub fn identity(&self) -> Identity {
        Identity { name: self.name.clone(), role: self.rights.role }
    }

    /// The caller behind a connection to a shared server. This may block on the user database.
    pub fn of_peer(uid: u32, sharing: &Sharing) -> Result<Self, Error> {
        let account = Account::of_uid(uid).map_err(Error::forbidden)?;
        let is_admin = uid == 0
            || sharing.admin_group.as_ref().is_some_and(|group| account.is_in_group(group));
        let role = if is_admin { AccessRole::Admin } else { AccessRole::Submitter };
        Ok(Self { is_local: true, ..Self::of_account(account, role.into()) })
    }

    /// The holder of a token that names no account.
    pub(super) fn of_token(name: Name, rights: Rights) -> Self {
        Self { name, rights, account: None, groups: Vec::new(), peer: None, is_local: false }
    }

    /// Looks up the caller's groups. Each may take a call over the network, so this is only for the
    /// requests that give a queue work.
    pub async fn with_groups(self) -> Result<Self, Error> {
        let Some(account) = self.account.clone() else { return Ok(self) };
        Ok(Self { groups: blocking(move || Ok(account.group_names())).await?, ..self })
    }

    /// The caller's groups, if it is the owner. Another's groups are not looked up.
    pub fn groups_as(&self, owner: &Name) -> Option<Vec<String>> {
        (self.name == *owner).then(|| self.groups.clone())
    }

    pub(super) fn of_account(account: Account, rights: Rights) -> Self {
        // Made fit to be a name, two accounts could have the same one.
        let name = account
            .name
            .parse()
            .unwrap_or_else(|_| Name::resembling(&format!("uid-{}", account.uid())));
        Self {
            name,
            rights,
            account: Some(account),
            groups: Vec::new(),
            peer: None,
            is_local: false,
        }
    }
}
