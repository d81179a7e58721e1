//! Containers that keep a hundred thousand jobs small, and a change to one of them cheap.

mod changed;
mod rare;
mod small_set;

pub use self::rare::{Empty, Rare};
pub(crate) use self::{
    changed::{Changed, WorkList},
    small_set::SmallSet,
};
