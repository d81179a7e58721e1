//! Commands that run, install, examine and look after a server.

mod backup;
pub mod doctor;
mod enable;
pub mod install;
pub mod manage;
pub mod serve;
pub mod serve_in_background;
pub mod uninstall;
