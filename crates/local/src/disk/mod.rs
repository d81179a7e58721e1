//! Keeping room on the server's disks, and measuring what jobs take of them.
//!
//! Three things keep a job from filling a disk for everybody. Logs are bounded (see
//! [`ganger_engine::log`]). A keeper stops a job that eats into the
//! [reserve](ganger_linux::disk::Supply::reserve). On a disk so small that a job can fill it
//! between two of the keeper's checks, a [`Ballast`] is given back afterwards.

mod ballast;
mod quota;

pub use self::{ballast::Ballast, quota::QuotaMeter};
