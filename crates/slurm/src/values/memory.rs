//! Sizes of memory.

use std::fmt;

use ganger_spec::Bytes;
use serde::{Deserialize, Serialize};

use super::number;

/// An amount of memory, in the unit in which Slurm counts it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mebibytes(pub u64);

impl Mebibytes {
    /// Reads a whole number, with K, M, G or T and any B after it. All are powers of 1024.
    pub fn parse(text: &str) -> Option<Self> {
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let count: u64 = number(&text[..text.len() - unit.len()])?;
        let size = match unit.to_ascii_uppercase().as_str() {
            "K" | "KB" => count.div_ceil(1024),
            "" | "M" | "MB" => count,
            "G" | "GB" => count.checked_mul(1 << 10)?,
            "T" | "TB" => count.checked_mul(1 << 20)?,
            _ => return None,
        };
        (size <= Self::from(Bytes::MAX).0).then_some(Self(size))
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    pub fn bytes(self) -> Bytes {
        Bytes(self.0.saturating_mul(Bytes::MIB.0))
    }
}

impl From<Bytes> for Mebibytes {
    fn from(bytes: Bytes) -> Self {
        Self(bytes.0 / Bytes::MIB.0)
    }
}

/// In the largest unit that leaves a whole number.
impl fmt::Display for Mebibytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0 => f.write_str("0"),
            size if size.is_multiple_of(1 << 20) => write!(f, "{}T", size >> 20),
            size if size.is_multiple_of(1 << 10) => write!(f, "{}G", size >> 10),
            size => write!(f, "{size}M"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_in_any_case() {
        for (text, size) in [("100", 100), ("4g", 4096), ("4GB", 4096), ("1k", 1), ("1T", 1 << 20)]
        {
            assert_eq!(Mebibytes::parse(text), Some(Mebibytes(size)), "{text}");
        }
        for text in ["", "G", "1.5G", "-1", "4 G", "4Gi", "99999999999T"] {
            assert_eq!(Mebibytes::parse(text), None, "{text}");
        }
    }
}
