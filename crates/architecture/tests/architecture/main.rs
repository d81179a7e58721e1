//! Holds the code to `docs/architecture.md`.

mod imports;
mod parts;
mod workspace;
