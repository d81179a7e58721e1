//! Reads and writes records. Nothing here keeps state between commits, apart from the pieces of
//! shared environments.

mod changes;
mod environments;
pub mod indexes;
mod installation;
pub mod load;
mod migrate;
mod moves;
mod pipelines;
pub mod read;
mod writes;

pub use environments::{Pieces, Uses};
pub use migrate::migrate;
pub use writes::Writes;
