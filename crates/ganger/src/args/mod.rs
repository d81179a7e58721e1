//! The values and options that several commands take.

mod remote;
mod selection;
mod target;
mod time;
mod values;
mod waiting;

pub use self::{
    remote::RemoteOptions,
    selection::Selection,
    target::{Target, only_for_jobs},
    time::past_time,
    values::{named_resource, pair},
    waiting::{awaited_job, concurrency, start_time},
};
