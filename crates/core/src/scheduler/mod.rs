//! Where and when attempts start: first come, first served, within each resource.

mod ahead;
mod booking;
mod cluster;
mod hold;
mod line;
mod pass;
mod placement;
mod why;

pub(crate) use booking::Booking;
pub(crate) use cluster::Cluster;
pub use cluster::NODE_LOST_AFTER;
pub(crate) use hold::Hold;
pub(crate) use line::Line;
pub(crate) use placement::Spot;
