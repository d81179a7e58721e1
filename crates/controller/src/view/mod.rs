//! The state of the core and of parents, as the API's types. Nothing here reads the store.

mod amounts;
pub(crate) mod cluster;
mod job;
mod parent;
mod reason;
mod room;
mod top;

pub(crate) use self::{
    amounts::in_units,
    job::{attempt, brief, event, job_state, kind, task_state},
    parent::{service, template},
    reason::cause,
    room::TaskRooms,
};
pub use self::{
    amounts::resources,
    job::{JobView, summary},
    room::locate_replicas,
    top::top,
};
