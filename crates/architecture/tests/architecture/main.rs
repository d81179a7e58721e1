//! Holds the code to `docs/architecture.md`.

mod crates;
mod imports;
mod page;
mod parts;
mod workspace;
