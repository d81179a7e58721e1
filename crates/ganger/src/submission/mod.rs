//! From files, and this process's folder and environment, to a request that hands in work.

pub mod files;
pub mod machine;
pub mod request;
pub mod scripts;
pub mod snapshot;
