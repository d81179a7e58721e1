//! Questions that the store alone answers. They need no controller, so the server runs them on a
//! snapshot in another thread, where a long one delays no step.

mod amendment;
pub mod attempts;
pub mod definitions;
pub mod history;
pub mod job_list;
mod listing;
mod paging;
mod part;
pub mod replicas;
mod rerun;
pub mod usage;

pub use self::{
    amendment::{Admission, AsWritten, ResourceChange, take_in_updates},
    history::parent_events,
    part::{find_part, find_subset},
    rerun::plan_rerun,
};
