//! How a controller introduces itself in an election.

use ganger_client::net::Address;
use serde::{Deserialize, Serialize};

use crate::server_state::ServerState;

/// What a leader tells its followers, as the JSON value of etcd's leader key, which is in no
/// backup.
///
/// Controllers of different releases read one another's during an upgrade, so no field may be
/// renamed. The type has no `Debug`, since it holds a secret.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    /// The controller's machine and state folder.
    pub place: String,
    /// Where followers forward requests.
    pub address: Option<Address>,
    /// Followers vouch with this for the callers on their own sockets.
    pub secret: String,
    /// The controller's tasks run on its own machine, so no other could take them over.
    pub(super) is_local: bool,
}

impl Candidate {
    pub(super) fn of(server: &ServerState) -> Self {
        Self {
            place: server.place(),
            address: server.advertised.clone(),
            secret: server.peer_secret.clone(),
            is_local: server.engine.runs_tasks_here(),
        }
    }

    /// Whether `other` held the state folder or the port that this one holds, and so has gone.
    pub(super) fn replaces(&self, other: &Self) -> bool {
        if self.is_local || other.is_local || self.address.is_none() {
            self.place == other.place
        } else {
            self.address == other.address
        }
    }

    /// How messages name the controller.
    pub fn label(&self) -> String {
        self.address.as_ref().map_or_else(|| self.place.clone(), Address::to_string)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leader_key_keeps_the_form_that_other_releases_read() {
        let json = r#"{"place":"box:/state","address":null,"secret":"s","is_local":false}"#;
        let candidate: Candidate = serde_json::from_str(json).unwrap();
        assert_eq!(serde_json::to_string(&candidate).unwrap(), json);
    }
}
