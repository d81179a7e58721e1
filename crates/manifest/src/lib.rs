//! Translates Volcano, Kubeflow and Kubernetes manifests into the one job model. It does no IO.
//!
//! Each kind reads its own fields, and changes its pod templates as upstream's controller would.
//! Those pods then become tasks, in the same way for every kind.
//!
//! The parts, from the bottom up:
//!
//! - `translation` has the types that go in and come out.
//! - `text` handles references and Kubernetes' `$(VAR)`. `gpu` knows the names of GPUs.
//! - `read` reads fields, so that each diagnostic has a place and no field is passed over.
//! - `identity` reads `metadata`, and `quantity` amounts of resources.
//! - `pod` is a pod template, with the names that Services and DNS give it.
//! - `catalog` has the objects that a manifest can refer to by name.
//! - `builder` holds a job while it is put together.
//! - `task` reads a pod into a task, and `finish` all pods into a valid job.
//! - `kinds` has a reader for each kind of manifest.
//! - `translate` takes a whole set of manifests through all that.

mod builder;
mod catalog;
mod finish;
mod gpu;
mod identity;
mod kinds;
mod pod;
mod quantity;
mod read;
mod task;
mod text;
mod translate;
mod translation;

pub use gpu::count_named_gpus;
pub use kinds::reads_kind;
pub use translate::{translate, translate_in};
pub use translation::{Context, Definition, Diagnostic, Item, Severity, Translation};
