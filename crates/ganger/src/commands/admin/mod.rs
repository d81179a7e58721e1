//! Commands about what a server's users share: queues, nodes, tokens and the like.

pub mod definition;
pub mod node;
pub mod queue;
pub mod restrictions;
pub mod token;
pub mod webhook;
