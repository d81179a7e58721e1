//! Jobs, tasks, services and queues, as their authors wrote them.
//!
//! These types are the API's bodies and are stored as JSON, so the names of their fields are part
//! of the interface. Their doc comments become descriptions in OpenAPI and in the JSON Schema.

pub mod each;
pub mod job;
pub mod mount;
pub mod placement;
pub mod policy;
pub mod probe;
pub mod process;
pub mod queue;
pub mod schedule;
pub mod service;
pub mod task;
pub mod team;
pub mod template;

/// Whether a field has its default, and so is left out when it is serialized.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
