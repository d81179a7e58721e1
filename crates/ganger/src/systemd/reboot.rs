//! Whether a server comes back after a reboot.

use ganger_api::{EngineKind, Server};
use ganger_client::Client;
use ganger_linux::{
    Account,
    systemd::{self, Manager},
};

use super::unit::Unit;

/// What to do so that the server comes back after a reboot. `None` if it already does, or if it
/// is not this machine's to start.
pub fn reboot_advice(client: &Client, server: Option<&Server>) -> Option<&'static str> {
    if !client.is_on_this_machine()
        || server.is_some_and(|server| server.engine != EngineKind::Local)
    {
        return None;
    }
    let Some(manager) = Manager::of_this_account() else {
        return Some("have whatever starts this machine's services run `ganger serve`");
    };
    // The server may run as a unit of any name.
    let candidates = [
        server.and_then(|server| server.supervision.as_ref()?.unit.clone()),
        client.shared().map(|shared| Unit::shared(shared).name),
        client.home().map(|home| Unit::personal(home, manager).name),
    ];
    if candidates.iter().flatten().any(|unit| starts_at_boot(unit, manager)) {
        None
    } else if client.shared().is_some() {
        Some("have root run `ganger server enable --shared`")
    } else {
        Some("run `ganger server enable`")
    }
}

/// A user's own manager starts with the machine only if that user lingers.
fn starts_at_boot(unit: &str, manager: Manager) -> bool {
    let lingers = || Account::current().is_ok_and(|account| systemd::is_lingering(&account));
    Manager::System.is_enabled(unit)
        || (manager == Manager::User && manager.is_enabled(unit) && lingers())
}
