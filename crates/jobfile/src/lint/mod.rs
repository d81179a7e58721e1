//! Warnings about what is valid in a native document, but probably not meant.

pub mod literals;
pub mod python_path;
