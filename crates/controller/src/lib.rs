//! Joins the core to a store. It has no thread, clock or socket, so the server and the simulator
//! run the same commits, the same recovery and the same expiry.

mod amounts;
mod apply;
pub mod attempts;
mod controller;
pub mod definitions;
mod encode;
mod environments;
pub mod history;
mod installation;
mod janitor;
mod keys;
mod listing;
pub mod load;
mod lookup;
mod nodes;
mod queues;
mod repair;
pub mod replicas;
mod requests;
mod restrictions;
pub mod schema;
mod snapshots;
mod standing;
#[cfg(test)]
mod tests;
mod tokens;
pub mod view;
mod webhooks;

pub use amounts::resources;
pub use controller::{Committed, Controller};
pub use installation::InstallationId;
pub use lookup::find_part;
pub use repair::{Repaired, repair};
pub use requests::{Accepted, plan_rerun};
pub use standing::{Admitted, Order, ParentDefinition, events as parent_events};
pub use tokens::TokenRecord;
pub use webhooks::Delivery;

/// A store's failure as a client sees it.
pub fn unavailable(error: ganger_store::StoreError) -> ganger_api::Error {
    ganger_api::Error::unavailable(error)
}
