//! Suspending and resuming, for good or for a while.

use ganger_core::Time;
use ganger_spec::Span;
use serde::{Deserialize, Serialize};

use crate::{Kind, Reconciliation};

/// Whether something is suspended, and until when that holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    pub is_on: bool,
    pub until: Option<Time>,
}

impl Suspension {
    /// To resume what was never suspended cannot lead to a suspend.
    pub(crate) fn set(&mut self, pass: &mut Reconciliation, is_on: bool, span: Option<Span>) {
        let span = span.filter(|_| is_on || self.is_on || self.until.is_some());
        let wanted = Self { is_on, until: span.map(|span| pass.now + span) };
        if std::mem::replace(self, wanted) != wanted {
            let (kind, word) =
                if is_on { (Kind::Suspended, "suspended") } else { (Kind::Resumed, "resumed") };
            pass.note(kind, span.map_or(word.into(), |span| format!("{word} for {span}")));
        }
    }

    /// What it is to become, if its time is up.
    pub(crate) fn due(&self, pass: &mut Reconciliation) -> Option<bool> {
        self.until.filter(|until| pass.has_come(*until)).map(|_| !self.is_on)
    }
}
