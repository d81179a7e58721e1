//! What a container sees of the world outside its image.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::is_default;
use crate::{BadValue, Name, values::text::as_text};

/// Something that a container sees at a path. Its source is exactly one of `host`, `files` and
/// `folder`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    /// An absolute path in the container.
    pub at: String,
    /// A path on the machine, relative to the submitter's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// What `host` must be. The default is anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_type: Option<HostType>,
    /// Make `host` if it is missing: as a folder, unless `host_type` is `file`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub create: bool,
    /// One of the job's sets of `files`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Name>,
    /// A folder that Ganger makes. Within what it `lasts` for, one name is one folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<Name>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lasts: Lifetime,
    /// Keep a `folder` that lasts for one attempt in memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_memory: bool,
    /// Mount only this part of the source. References in it are replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
}

/// The kind of file that a path on the machine must be.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostType {
    Folder,
    File,
    Socket,
    CharDevice,
    BlockDevice,
}

/// How long a folder that Ganger makes is kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Lifetime {
    #[default]
    Attempt,
    Replica,
    /// Shared by the job's tasks, and removed with the job.
    Job,
    /// Shared by all jobs, and never removed.
    Forever,
}

/// Parses `HOST:CONTAINER`, or `HOST:CONTAINER:ro`.
impl FromStr for Mount {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let (host, at, read_only) = match text.split(':').collect::<Vec<_>>()[..] {
            [host, at] | [host, at, "rw"] => (host, at, false),
            [host, at, "ro"] => (host, at, true),
            _ => return Err(BadValue(format!("{text:?} is not `HOST:CONTAINER[:ro]`"))),
        };
        Ok(Self { at: at.into(), host: Some(host.into()), read_only, ..Self::default() })
    }
}

/// Files by their relative paths. They are written afresh for each attempt that mounts them.
pub type FileSet = BTreeMap<String, File>;

/// One file that a job brings with it, for its tasks to mount.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// The contents, in which references are replaced.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The contents in base64, instead of `text`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
    /// The text to write instead when the job runs `on_host`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_host: Option<String>,
    /// The contents are secret, so on the host the paths of mounts in them stay as they are
    /// written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    /// The permissions. The default is `644`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
}

/// A file's permissions, in octal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, ToSchema)]
#[schema(value_type = String, example = "755")]
pub struct Mode(pub u32);

impl FromStr for Mode {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let bits = u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
        let mode = bits.filter(|bits| *bits <= 0o777).map(Self);
        mode.ok_or_else(|| BadValue(format!("{text:?} is not a file mode, such as `644`")))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:03o}", self.0)
    }
}

as_text!(Mode);
