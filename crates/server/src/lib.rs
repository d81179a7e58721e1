//! Ganger's server: the process behind `ganger serve`.
//!
//! One thread leads and runs the controller, the engine has threads of its own, and an async
//! runtime serves the API. Requests that only read history never touch the controller's thread.
//!
//! The parts, from the bottom up. Each uses only those before it in this list.
//!
//! - `logging`: the server's own log, and `GANGER_LOG`.
//! - `os`: blocking work, random bytes, and descriptors to wait on.
//! - `engine`: the one file that knows which engines there are.
//! - `options`: how a server is told to run.
//! - `metrics`: what is counted, for Prometheus and for the dashboard.
//! - `watchers`: wakes the requests that wait for a change.
//! - `job_logs`: reads and follows what tasks have written.
//! - `server_state`: what lasts as long as the process.
//! - `original`: a stored job as its owner would write it.
//! - `access`: who is calling, and what they may do.
//! - `controller`: the controller's thread, and the handle through which others reach it.
//! - `term`: what lasts for one term as leader, and reading the store beside the controller.
//! - `hooks`: calls to webhooks and balancers.
//! - `admission`: checks what is submitted, and fits it to this server.
//! - `operator`: the server as the Kubernetes operator sees it.
//! - `routes`: the HTTP API.
//! - `leader`: the election, and the start and end of each term.
//! - `listener`: accepts connections, and answers each request or forwards it to the leader.
//! - `state_folder`: puts back what is deleted from the state folder.
//! - `offline`: backup, restore and repair, which need no running server.
//! - `serve`: starts and stops all of the above.

mod access;
mod admission;
mod controller;
mod engine;
mod hooks;
mod job_logs;
mod leader;
mod listener;
mod logging;
mod metrics;
mod offline;
mod operator;
mod options;
mod original;
mod os;
mod routes;
mod serve;
mod server_state;
mod state_folder;
mod term;
mod watchers;

pub use engine::EngineConfig;
pub use ganger_engine::Quotas;
pub use ganger_store::{ClientCertificate, Compaction, EtcdConfig, Login};
pub use logging::{LOG_VARIABLE, start_logging};
pub use offline::{backup, repair, restore};
pub use options::{Listen, ServeOptions, Sharing, StoreConfig};
pub use serve::{Ready, ServeError, serve};
