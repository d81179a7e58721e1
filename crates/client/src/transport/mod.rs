//! One request and its reply, each on a connection of its own. Nothing here tries again.

mod endpoint;
mod remote;
mod reply;
mod request;
mod servers;

pub use self::{
    endpoint::{Endpoint, Location, Starter},
    remote::Remote,
    reply::Reply,
    request::{Request, item_path, with_query},
};
