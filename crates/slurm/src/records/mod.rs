//! Ganger's jobs, as Slurm would see them.
//!
//! Every job has a [`Record`], however it was submitted, since all take room on the machine.

mod lookup;
mod record;
mod state;

pub use self::{
    lookup::{LIVE_STATES, find, find_exactly, find_one, list},
    record::{Record, Row, rows},
    state::State,
};
