//! Ganger's server. One thread drives the controller, the engine has its own, and an async
//! runtime serves the API. Requests that only read history never touch the controller's thread.

mod admission;
mod app;
mod driver;
mod home;
mod logs;
mod meter;
mod repair;
mod routes;
mod serve;
mod watchers;

pub use home::Home;
pub use repair::repair;
pub use serve::{ServeError, serve};
