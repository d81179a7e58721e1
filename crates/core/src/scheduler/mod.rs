//! Where and when attempts start.
//!
//! Each job keeps tickets in its queue's line (`booking`). A `pass` serves the queues by their
//! standing, lays each ask out on the nodes (`layout`), reserves for the first that does not fit
//! (`reservation`), and evicts for it where that is allowed (`eviction`).

mod ahead;
mod ask;
mod booking;
mod cluster;
mod durations;
mod eviction;
mod gang;
mod hold;
mod layout;
mod line;
mod nodes;
mod pass;
mod queue_rules;
mod queues;
mod reservation;
mod room;
mod sizing;
mod turns;
mod users;
mod warmth;
mod why;

pub(crate) use ask::Spot;
pub(crate) use booking::Booking;
pub(crate) use cluster::Cluster;
pub use cluster::{NODE_LOST_AFTER, NodeRecord};
pub use durations::DurationEstimate;
pub(crate) use durations::Durations;
pub use hold::Hold;
pub use nodes::{NodeCommand, NodeState, NodeStatus};
pub(crate) use pass::Agenda;
pub use queue_rules::{Applied, QueueError, QueueStatus};
pub(crate) use queues::Queues;
pub(crate) use users::Bills;
pub use users::{UserStatus, UserUsage};
pub use why::QueuePosition;
