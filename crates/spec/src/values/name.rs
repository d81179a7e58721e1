//! Names, ids, and references that may be either.

use std::{borrow::Borrow, fmt, str::FromStr};

use smol_str::SmolStr;
use utoipa::ToSchema;

use crate::{BadValue, limits, values::text::as_text};

/// The name of a job, task, resource or namespace. It is safe in paths, URLs and terminals.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "train")]
pub struct Name(SmolStr);

/// `default`, which is the name of the queue that always exists.
impl Default for Name {
    fn default() -> Self {
        Self(SmolStr::new_static("default"))
    }
}

impl Name {
    /// A value that sorts before every name, for the start of a range.
    pub const LEAST: Self = Self(SmolStr::new_static(""));

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The nearest valid name to free text, such as a file's or a program's name. It never
    /// looks like a job id.
    pub fn resembling(text: &str) -> Self {
        let replaced: String = text.chars().map(|c| if allowed(c) { c } else { '-' }).collect();
        let mut name = replaced.trim_matches(['-', '.']).to_owned();
        if name.is_empty() {
            name.push_str("job");
        } else if is_id(&name) {
            name.insert_str(0, "job-");
        }
        Self(name[..name.floor_char_boundary(limits::NAME_BYTES)].into())
    }

    pub(crate) fn looks_like_job_id(&self) -> bool {
        is_id(&self.0)
    }
}

fn allowed(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl FromStr for Name {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let fault = if text.is_empty() {
            "a name cannot be empty".to_owned()
        } else if text.len() > limits::NAME_BYTES {
            format!("a name has at most {} bytes", limits::NAME_BYTES)
        } else if let Some(c) = text.chars().find(|c| !allowed(*c)) {
            format!("{text:?} has {c:?} in it; a name is made of letters, digits, `-`, `_` and `.`")
        } else if text.starts_with(['-', '.']) {
            format!("{text:?} must start with a letter, a digit or `_`")
        } else {
            return Ok(Self(text.into()));
        };
        Err(BadValue(fault))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

as_text!(Name);

/// A job's id. Ids rise in order of submission and are never reused.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "17")]
pub struct JobId(pub u64);

impl FromStr for JobId {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text.parse() {
            Ok(number) if is_id(text) => Ok(Self(number)),
            _ => Err(BadValue(format!("{text:?} is not a job id"))),
        }
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(JobId);

/// A job's id, or a name, which means the newest job that has it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, example = "train")]
pub struct JobRef(Name);

impl JobRef {
    pub fn id(&self) -> Option<JobId> {
        self.0.as_str().parse().ok()
    }

    /// The text as a name, which matters only when [`id`](Self::id) is `None`.
    pub fn name(&self) -> &Name {
        &self.0
    }
}

impl From<JobId> for JobRef {
    fn from(id: JobId) -> Self {
        Self(Name(id.to_string().into()))
    }
}

impl From<Name> for JobRef {
    fn from(name: Name) -> Self {
        Self(name)
    }
}

impl FromStr for JobRef {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        text.parse().map(Self)
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(JobRef);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_resembles_a_valid_name_that_is_no_id() {
        for (text, name) in
            [("my job (1)", "my-job--1"), ("2026", "job-2026"), ("../", "job"), ("größe", "größe")]
        {
            assert_eq!(Name::resembling(text), name.parse().unwrap());
        }
    }

    #[test]
    fn names_cannot_escape_a_path_or_pass_for_a_flag() {
        for text in ["", "a/b", "..", "-f", "a b", "a\u{1b}[0m"] {
            assert!(text.parse::<Name>().is_err(), "{text:?}");
        }
    }
}
