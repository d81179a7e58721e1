//! Finds Ganger's server, and calls its API.
//!
//! This crate knows the API and the job model, and nothing of how a server works. It prints
//! nothing and parses no command line, so that any set of commands can be built on it.
//!
//! ```no_run
//! use ganger_api::{Submit, Update};
//! use ganger_client::{Client, Options, Result};
//!
//! async fn run(submit: Submit) -> Result<()> {
//!     let client = Client::find(Options::default())?;
//!     for job in client.submit(&submit.into()).await? {
//!         let mut watch = client.watch(&job);
//!         while let Some(update) = watch.next().await? {
//!             if let Update::Event(event) = update {
//!                 println!("{}", event.message);
//!             }
//!         }
//!     }
//!     Ok(())
//! }
//! ```
//!
//! # Finding a server
//!
//! [`Client::find`] takes the first of these:
//!
//! 1. the remote servers that its [`Options`] or `$GANGER_SERVER` name;
//! 2. the server that all of this machine's users share, unless `$GANGER_HOME` is set;
//! 3. the server of the caller's own state folder, a [`Home`].
//!
//! Starting a server takes systemd and the server's own program, so a caller that wants one
//! started on demand supplies a [`Starter`].
//!
//! # Outages
//!
//! Servers restart, and leaders change. A call that is safe to repeat waits for the server and is
//! sent again, and a stream goes on from where it broke off. A call that is not safe to repeat
//! fails with [`Error::Disconnected`], and may or may not have been carried out. A
//! [key](random_key) makes a submit or a trigger safe to repeat.
//!
//! # Parts, from the bottom up
//!
//! - `error`: why a call failed.
//! - [`folder`]: the state folder's layout, sockets and locks. The server uses it too.
//! - [`net`]: addresses, TLS and dialing. The server uses it too.
//! - `transport`: one request and its reply, over a Unix socket or TCP.
//! - `options`: which server is meant.
//! - `outage`: whether and when a failed request is sent again.
//! - `client`: the [`Client`] itself.
//! - `routes`: a typed call for each route.
//! - `streams`: replies that last: watches, logs, events and sessions.

mod client;
mod error;
pub mod folder;
pub mod net;
mod options;
mod outage;
mod routes;
mod streams;
mod transport;

pub use client::Client;
pub use error::{Error, Result};
pub use folder::{Home, Setup, SharedFolder};
pub use options::{Options, read_secret};
pub use routes::{LARGEST_PAGE, QueueAction, SubmitRequest, random_key};
pub use streams::{Events, Logs, Session, Watch};
pub use transport::{Reply, Starter};
