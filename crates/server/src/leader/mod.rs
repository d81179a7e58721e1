//! Leading and following. On SQLite a server always leads; on etcd, when it is elected.

mod candidate;
mod election;
mod identity;
mod lead;
pub mod rescue;
mod state;
mod thread;

pub use self::{
    candidate::Candidate,
    election::campaign_once,
    state::{LeaderState, LeaderWatch, while_leading},
    thread::LeaderThread,
};
