//! Where every request arrives. The leader answers it, and a follower forwards it to the leader.

mod accept;
mod cutoff;
mod dispatch;
mod forward;

pub use self::{
    accept::{TcpEndpoint, serve_own_socket, serve_shared_socket, serve_task_socket, serve_tcp},
    dispatch::Dispatcher,
};
