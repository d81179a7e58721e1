//! From a [`Request`](crate::options::Request) to Ganger's jobs.

mod conditions;
mod needs;
mod site;
mod translate;

pub use self::{
    conditions::Gates,
    needs::Needs,
    site::{Site, takes_jobs},
    translate::{Draft, Translation},
};
