//! What stands until it is removed, and makes jobs: services, and stored jobs with or without a
//! schedule. Like the core, it has no IO, clock or random source.
//!
//! Each is tended whenever one of its jobs, or the time, may have moved it: it looks at the core,
//! and submits and cancels jobs there. Its record is committed in the same batch as the core's.

mod pass;
pub mod service;
pub mod template;

use ganger_spec::{JobId, Name};
pub use pass::{Brake, Entry, Kind, Pass};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: JobId,
    pub name: Name,
    pub namespace: Name,
    pub owner: Name,
    pub created: ganger_core::Time,
}

/// Why a request cannot be met as things stand.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

fn refuse<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal(why.into()))
}

/// Whether something is suspended, and until when that holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    pub is_on: bool,
    pub until: Option<ganger_core::Time>,
}

impl Suspension {
    /// To resume what was never suspended cannot lead to a suspend.
    fn set(&mut self, pass: &mut Pass, is_on: bool, span: Option<ganger_spec::Span>) {
        let span = span.filter(|_| is_on || self.is_on || self.until.is_some());
        let wanted = Self { is_on, until: span.map(|span| pass.now + span) };
        if std::mem::replace(self, wanted) != wanted {
            let (kind, word) =
                if is_on { (Kind::Suspended, "suspended") } else { (Kind::Resumed, "resumed") };
            pass.note(kind, span.map_or(word.into(), |span| format!("{word} for {span}")));
        }
    }

    /// What it is to become, if its time is up.
    fn due(&self, pass: &mut Pass) -> Option<bool> {
        self.until.filter(|until| pass.has_come(*until)).map(|_| !self.is_on)
    }
}

/// Whether two submissions would run alike. Their secrets are random, and do not count.
fn is_same(one: &ganger_core::Submission, other: &ganger_core::Submission) -> bool {
    (&one.spec, &one.folder, &one.runtime) == (&other.spec, &other.folder, &other.runtime)
}
