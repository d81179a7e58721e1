//! The state of the core and of parents, as the API's types. Nothing here reads the store.

mod amounts;
pub(crate) mod cluster;
mod job;
mod parent;
mod reason;

pub use self::{
    amounts::resources,
    job::{JobView, summary},
};
pub(crate) use self::{
    job::{attempt, event, task_state},
    parent::{service, template},
    reason::cause,
};
