//! Where and when attempts start.
//!
//! Each job keeps tickets in its queue's `wait_queue` (`booking`). A `pass` serves the queues in
//! order of their shares, lays each `request` out on the nodes (`layout`), reserves room for the
//! first that does not fit (`reservation`), and evicts for it where that is allowed (`eviction`).

mod ahead;
mod booking;
mod capacity_index;
mod cluster;
mod durations;
mod eviction;
mod gang;
mod hold;
mod layout;
mod nodes;
mod pass;
mod queue_rules;
mod queues;
mod request;
mod reservation;
mod sizing;
mod turns;
mod users;
mod wait_queue;
mod warm_nodes;
mod why;

pub(crate) use booking::Booking;
pub(crate) use cluster::Cluster;
pub use cluster::NODE_LOST_AFTER;
pub(crate) use durations::Durations;
pub use nodes::{NodeCommand, NodeState, NodeStatus};
pub(crate) use pass::PassState;
pub use queue_rules::{Applied, QueueError, QueueStatus};
pub(crate) use queues::Queues;
pub(crate) use users::UsageLedger;
pub use users::UserStatus;
pub use why::QueuePosition;
