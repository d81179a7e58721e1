//! Replies that last. Watches, logs and events go on where they left off when the server restarts;
//! a session ends with its connection.

mod events;
mod feed;
mod logs;
mod session;
mod watch;

pub use self::{events::Events, logs::Logs, session::Session, watch::Watch};
