//! What names a snapshot of a submitter's folder.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BadValue, Name, values::text::as_text};

/// A SHA-256, in hexadecimal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String)]
pub struct Digest(pub [u8; 32]);

impl FromStr for Digest {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let digits: Option<Vec<_>> = text.chars().map(|digit| digit.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 64);
        let digits = digits.ok_or(BadValue("a SHA-256 has 64 hexadecimal digits".into()))?;
        Ok(Self(std::array::from_fn(|at| (digits[2 * at] * 16 + digits[2 * at + 1]) as u8)))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for byte in self.0 {
            write!(f, "{byte:02x}")?;
        }
        Ok(())
    }
}

as_text!(Digest);

/// The identity of a stored snapshot. Each user has snapshots of their own, so knowing a digest
/// gives nobody else anything.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SnapshotId {
    pub owner: Name,
    pub digest: Digest,
}
