//! The folders through which a server on this machine is found. The server uses the same types,
//! so that the layout is written down once.

mod home;
pub mod ping;
mod setup;
mod shared;

pub use self::{home::Home, setup::Setup, shared::SharedFolder};

fn peer_uid(socket: &std::os::unix::net::UnixStream) -> Option<u32> {
    Some(rustix::net::sockopt::socket_peercred(socket).ok()?.uid.as_raw())
}
