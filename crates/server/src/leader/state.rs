//! Who leads, as far as this controller knows.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::Router;
use tokio::sync::{Notify, watch};

use super::candidate::Candidate;
use crate::{server_state::ServerState, term::Term};

/// What this controller does at the moment, which decides where requests go.
#[derive(Clone)]
pub enum LeaderState {
    /// No controller is known to lead, for the reason that is given.
    NoLeader(String),
    Leading {
        term: Arc<Term>,
        routes: Router,
    },
    Following(Arc<Candidate>),
}

/// Follows the [`LeaderState`]. Any change ends what was begun under the state before.
pub type LeaderWatch = watch::Receiver<LeaderState>;

impl LeaderState {
    pub fn has_leader(&self) -> bool {
        !matches!(self, Self::NoLeader(_))
    }

    /// The present term, if this controller leads.
    pub fn term(&self) -> Option<&Arc<Term>> {
        match self {
            Self::Leading { term, .. } => Some(term),
            Self::NoLeader(_) | Self::Following(_) => None,
        }
    }
}

/// Starts `work` whenever this controller begins to lead, and drops it when that ends.
pub async fn while_leading<F: Future<Output = ()>>(
    mut leader: LeaderWatch,
    work: impl Fn(Arc<Term>) -> F,
) {
    loop {
        let term = leader.borrow_and_update().term().cloned();
        let working = async {
            if let Some(term) = term {
                work(term).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            changed = leader.changed() => if changed.is_err() { return },
            () = working => {}
        }
    }
}

/// What the leader's thread shares with the rest of the server.
pub(super) struct Shared {
    pub server: Arc<ServerState>,
    pub state: watch::Sender<LeaderState>,
    pub is_stopping: AtomicBool,
    pub thread_ended: Notify,
}

impl Shared {
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    pub fn set_no_leader(&self, why: &str) {
        self.state.send_replace(LeaderState::NoLeader(why.into()));
    }
}
