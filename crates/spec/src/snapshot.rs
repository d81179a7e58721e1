//! What names a snapshot, and where containers find their job's files.

use std::{
    fmt,
    path::{Component, Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{BadValue, JobSpec, Name, text::as_text};

/// In the containers of a task that has a snapshot or outputs.
pub const WORK_FOLDER: &str = "/ganger/work";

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
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

as_text!(Digest);

/// Each user has snapshots of their own, so knowing a digest gives nobody else anything.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SnapshotId {
    pub owner: Name,
    pub digest: Digest,
}

impl JobSpec {
    /// Where a container that has the [`WORK_FOLDER`] starts, given its own `workdir`.
    pub fn workdir_in_container(&self, own: Option<&str>) -> String {
        let steps = [Some(WORK_FOLDER), self.workdir.as_deref(), own];
        let path: PathBuf = steps.into_iter().flatten().collect();
        path.components().collect::<PathBuf>().display().to_string()
    }

    /// What the `outputs` of such a task are relative to, within the [`WORK_FOLDER`]: its working
    /// folder if that lies there, and otherwise the top.
    pub fn outputs_base(&self, own: Option<&str>) -> PathBuf {
        let workdir = self.workdir_in_container(own);
        let within = Path::new(&workdir).strip_prefix(WORK_FOLDER).ok();
        let stays = |path: &&Path| path.components().all(|it| it != Component::ParentDir);
        within.filter(stays).map(Into::into).unwrap_or_default()
    }
}
