//! The values and options that several commands take.

mod remote;
mod selection;
mod target;
mod values;

pub use self::{
    remote::RemoteOptions,
    selection::Selection,
    target::{Target, only_for_jobs},
    values::{named_resource, pair},
};
