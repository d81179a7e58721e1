//! What the server counts and remembers about its own work.

mod load_history;
mod prometheus;
mod store;

pub use self::{
    load_history::LoadHistory,
    prometheus::{MEDIA_TYPE, Metrics},
    store::{Metered, StoreCounters},
};
