//! From what a caller asks for, to what the controller and this server's engine can run.

mod changes;
mod checks;
pub mod contact;
mod fit;
mod jobs;
mod parents;
pub mod quota;

pub use self::{
    changes::ChangeAdmission,
    checks::check_key,
    jobs::{accept, check_retry, is_quick},
    parents::accept_parents,
};
