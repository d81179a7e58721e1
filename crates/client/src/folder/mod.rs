//! The folders through which a server on this machine is found. The server uses the same types,
//! so that the layout is written down once.

mod home;
pub mod ping;
mod setup;
mod shared;
mod socket;

pub use self::{
    home::{Home, LOCK_CHECK_INTERVAL},
    setup::Setup,
    shared::SharedFolder,
    socket::nobody_listens,
};
