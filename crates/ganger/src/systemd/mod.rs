//! What keeps a server running through logouts and reboots, where systemd is in use.

pub mod lingering;
mod reboot;
mod unit;

pub use self::{
    reboot::reboot_advice,
    unit::{DEFAULT_ADMINS, Unit},
};
