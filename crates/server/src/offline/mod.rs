//! Commands that work straight on a store, with no running server.

mod backup;
mod repair;

pub use self::{
    backup::{backup, restore},
    repair::repair,
};
