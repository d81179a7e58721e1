//! Telling one boot of the machine from another.

use std::{fs, io};

use serde::{Deserialize, Serialize};

/// The random number that the kernel draws at each boot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(u128);

impl BootId {
    pub fn current() -> io::Result<Self> {
        let text = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        u128::from_str_radix(&text.trim().replace('-', ""), 16).map(Self).map_err(io::Error::other)
    }

    /// The id folded into 64 bits.
    pub fn digest(self) -> u64 {
        (self.0 >> 64) as u64 ^ self.0 as u64
    }
}
