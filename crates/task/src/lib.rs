//! For a program that runs as a *team* under Ganger: its replicas are members with stable ids,
//! which step through epochs together and outlive the loss of one another.
//!
//! ```yaml
//! tasks:
//!   sum:
//!     run: [./sum]
//!     replicas: 4
//!     retries: 3
//!     team: {links: {all: full}, standbys: 1}
//! ```
//!
//! ```no_run
//! use ganger_task::{Error, Member};
//!
//! let member = Member::join()?;
//! member.run(|epoch| {
//!     if epoch.number() == 10 {
//!         return member.succeed();
//!     }
//!     epoch.publish("share", format!("from {}", member.id()))?;
//!     for &peer in member.neighbours("all")? {
//!         println!("{}", String::from_utf8_lossy(&epoch.pull(peer, "share")?));
//!     }
//!     epoch.barrier()
//! })?;
//! // The exit step: save results here, and then exit with 0.
//! # Ok::<(), Error>(())
//! ```
//!
//! A replacement runs the same program. It joins in the current epoch, and does that epoch's work
//! again, from its [checkpoint](Member::checkpoint) or from what its neighbours publish.
//!
//! All calls block, may be made from any thread, and wait out a restart of the server.

#![warn(missing_docs, missing_debug_implementations)]

mod controller;
mod epoch;
mod error;
mod member;
mod peer;
mod session;
// For Ganger's own crates. Its JSON stays compatible; its Rust names may change in any release.
#[doc(hidden)]
pub mod wire;

pub use epoch::Epoch;
pub use error::{Error, Result};
pub use member::{Checkpoint, Ending, Member};
