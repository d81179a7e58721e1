//! Suspending and resuming, for good or for a while.

use ganger_core::Time;
use ganger_spec::Span;
use serde::{Deserialize, Serialize};

use crate::{parent::EventKind, reconciliation::Reconciliation};

/// Whether a parent is suspended, and for how long.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    pub is_on: bool,
    /// When `is_on` flips back, after a suspend or a resume that was only for a while.
    pub until: Option<Time>,
}

impl Suspension {
    /// Suspends or resumes. With a `span`, the change is undone after that long.
    pub(crate) fn set(&mut self, cx: &mut Reconciliation, is_on: bool, span: Option<Span>) {
        // Resuming for a while what was never suspended must not lead to a suspend.
        let may_revert = is_on || self.is_on || self.until.is_some();
        let span = if may_revert { span } else { None };
        let wanted = Self { is_on, until: span.map(|span| cx.now + span) };
        if std::mem::replace(self, wanted) != wanted {
            let (kind, word) = if is_on {
                (EventKind::Suspended, "suspended")
            } else {
                (EventKind::Resumed, "resumed")
            };
            cx.record_event(kind, span.map_or(word.into(), |span| format!("{word} for {span}")));
        }
    }

    /// The value that `is_on` goes back to, once `until` has come.
    pub(crate) fn due_change(&self, cx: &mut Reconciliation) -> Option<bool> {
        cx.is_due(self.until?).then_some(!self.is_on)
    }
}
