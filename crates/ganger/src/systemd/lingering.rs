//! Turning on lingering, without which logind ends a user's work at their last logout.

use std::io;

use ganger_linux::{
    Account,
    systemd::{self, Manager},
};

use crate::output::out;

/// Turns lingering on for this account if it is off, and then says so.
pub fn ensure() -> io::Result<()> {
    let account = Account::current()?;
    if !systemd::is_lingering(&account) {
        systemd::enable_lingering(&account)?;
        announce(&account);
    }
    Ok(())
}

/// Does the same for a user of the shared server. If logind refuses the user, the server does it as
/// root, so the user is told either way.
pub fn ensure_for_shared_server() {
    if Manager::of_this_account() == Some(Manager::User)
        && ensure().is_err()
        && let Ok(account) = Account::current()
    {
        announce(&account);
    }
}

fn announce(account: &Account) {
    out::note(format_args!(
        "ganger: turning on lingering for {}, so that jobs go on after you log out",
        account.name
    ));
}
