//! The controller's thread, and what it keeps beside the controller itself.

mod clock_changes;
mod deleter;
mod handle;
mod thread;
mod timeline;

pub use self::{
    clock_changes::wake_on_clock_changes,
    deleter::FileDeleter,
    handle::ControllerHandle,
    thread::{Controller, ControllerThread, Input, Subscribers},
    timeline::Timeline,
};
