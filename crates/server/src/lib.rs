//! Ganger's server. One thread holds the office of leader and drives the controller, the engine
//! has its own, and an async runtime serves the API. Requests that only read history never touch
//! the controller's thread.

mod access;
mod admission;
mod app;
mod chart;
mod contact;
mod driver;
mod engine;
mod errands;
mod front;
mod handle;
mod host;
mod logging;
mod logs;
mod meter;
mod metrics;
mod office;
mod offline;
mod operator;
mod options;
mod quota;
mod readers;
mod readiness;
mod repair;
mod routes;
mod serve;
mod sweeper;
mod time_limits;
mod timeline;
mod upkeep;
mod watchers;

pub use engine::EngineConfig;
pub use ganger_engine::Quotas;
pub use ganger_store::{ClientCertificate, Compaction, EtcdConfig, Login};
pub use logging::start_logging;
pub use offline::{backup, restore};
pub use options::{Listen, ServeOptions, Sharing, StoreConfig};
pub use repair::repair;
pub use serve::{Ready, ServeError, serve};
