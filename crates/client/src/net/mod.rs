//! Reaching a server over TCP, for clients and for controllers that follow.

mod address;
mod dialer;
mod tls;

pub use address::Address;
pub use dialer::{Dialer, Trust, handshake};
pub use tls::Certificate;
