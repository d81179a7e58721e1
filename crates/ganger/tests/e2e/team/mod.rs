//! Teams, through the crate and through `ganger task`.

pub mod regression;
mod scripts;
