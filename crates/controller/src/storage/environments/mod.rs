//! Keeps what the environments of many jobs have in common only once.
//!
//! An environment is cut into a tree of pieces by the hashes of its variables' names, and each
//! piece is known by the digest of what it holds. Equal environments are then one tree, and one
//! that differs in a variable adds only that variable's piece and the few above it.
//!
//! A job holds just the pieces that its own variables are in. So a secret leaves the store with
//! the last job that has it, whatever else that job had in common with others.

mod pieces;
mod uses;

pub use self::{pieces::Pieces, uses::Uses};
