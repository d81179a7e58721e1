//! YAML and JSON as trees that remember where each value was written, and keep scalars as typed.

mod json;
mod parser;
mod tree;

pub use self::{
    parser::Documents,
    tree::{Entry, Node, Value},
};
