//! systemd, through its own commands. Sessions and cgroups are its business, so Ganger asks for
//! what it needs, and changes none of its settings.

mod command;
mod detect;
mod login;
mod manager;
mod scope;

pub use self::{
    command::run,
    detect::{OPT_OUT_VARIABLE, is_booted, runtime_folder},
    login::{enable_lingering, ensure_lingering, is_lingering, outlives_session},
    manager::{Manager, Service},
    scope::Scope,
};
