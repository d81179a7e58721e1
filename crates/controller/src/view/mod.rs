//! The state of the core and of parents, as the API's types. Nothing here reads the store.

mod amounts;
pub(crate) mod cluster;
mod job;
mod parent;
mod reason;
mod room;
mod top;

pub use self::{
    amounts::resources,
    job::{JobView, summary},
    room::locate_replicas,
    top::top,
};
pub(crate) use self::{
    job::{attempt, event, task_state},
    parent::{service, template},
    reason::cause,
};
