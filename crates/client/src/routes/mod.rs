//! A typed call for each of the API's routes. Each says whether it is sent again after an outage.

mod admin;
mod cluster;
mod jobs;
mod parents;
mod server;
mod submit;

pub(crate) use self::jobs::job_path;
pub use self::{
    cluster::QueueAction,
    jobs::LARGEST_PAGE,
    submit::{SubmitRequest, random_key},
};
