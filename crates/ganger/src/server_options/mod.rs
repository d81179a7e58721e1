//! What a server is started with: the options of `serve`, from the command line or from a file.

mod engine;
mod file;
mod log_filter;
mod network;
mod operator;
mod quota;
mod serve;
mod store;

pub use self::{
    file::{Config, on_demand_capacity},
    log_filter::{LOG_VARIABLE, log_filter},
    serve::ServeArgs,
    store::StoreOptions,
};
