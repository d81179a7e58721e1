//! For a program that runs as a *team* under Ganger: its replicas are members with stable ids,
//! which go through epochs together and outlive the loss of one another.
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
//! All calls block, may be made from any thread, and wait out a restart of the server. They need no
//! async runtime. Inside one they are like any other blocking call, and hold up the thread.

// The parts, from the bottom up:
//
// - `error` and `wire`: why a call failed, and what passes between a member and the controller.
// - `net`: connecting.
// - `controller`: calls over HTTP, made again through outages.
// - `state`: what a member knows of its team.
// - `session`: the threads that keep that fresh, and the waits on it.
// - `peer`: data from member to member.
// - `epoch` and `member`: the public calls.

#![warn(missing_docs, missing_debug_implementations)]

mod controller;
mod epoch;
mod error;
mod member;
mod net;
mod peer;
mod session;
mod state;
// Public only for Ganger's own crates. Its JSON stays compatible; its Rust names may change in any
// release.
#[doc(hidden)]
pub mod wire;

pub use epoch::Epoch;
pub use error::{Error, Result};
pub use member::{Checkpoint, Member};
pub use state::Ending;
