//! Umasks and resource limits: reading a submitter's, and giving them to a task.

mod adjust;
mod limits;
mod login;
mod peer;
mod rights;

pub use self::{
    adjust::{Adjustments, reset_to_login},
    login::Login,
    peer::Peer,
    rights::Shortfall,
};
