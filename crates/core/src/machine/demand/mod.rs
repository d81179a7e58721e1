//! Between the jobs and the scheduler: what each job asks for, and what is done with the answer.
//!
//! `sizing`, `memory` and `durations` say how large and how long a job's tasks are, `gang` and `hold`
//! say which must have room together, and `booking` makes a demand of that. `decisions` carries out what
//! the scheduler decides. On shared nodes, `real_sizes` corrects the sizes by what the orchestrator
//! says, and `node_requests` asks it for more nodes.

mod ahead;
mod booking;
mod decisions;
mod durations;
mod evictions;
mod gang;
mod hold;
mod hold_resizing;
mod holders;
mod inheritance;
mod leases;
mod memory;
mod node_requests;
mod nodes;
mod precedence;
mod queues;
mod real_sizes;
mod sizing;
mod why;

pub(crate) use booking::Booking;
pub(crate) use durations::Durations;
pub use holders::{Holders, Holding};
pub(crate) use inheritance::Loans;
pub(crate) use node_requests::NodeRequests;
