//! The commands, each in a file with its options, in folders by subject.
//!
//! To add a command:
//!
//! 1. Write a file in its subject's folder, and name it in that folder's `mod.rs`. The file has an
//!    `Args` that derives `clap::Args`, and implements [`ClientCommand`] if it calls the server, or
//!    else [`Execute`].
//! 2. Add one entry to the list in `cli.rs`. The entry's comment is the command's description, so
//!    `Args` must have no doc comment of its own, which clap would show instead.

pub mod admin;
mod context;
pub mod control;
pub mod inspect;
pub mod offline;
pub mod server;
pub mod services;
pub mod slurm;
pub mod start;
pub mod task;
pub mod ui;

pub use self::context::{ClientCommand, Context, Execute, runtime};
