//! Commands that are only for services.

pub mod bounce;
mod operation;
pub mod promote;
pub mod revisions;
pub mod rollback;
pub mod scale;
