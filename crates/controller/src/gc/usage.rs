//! Deleting old records of usage.

use ganger_core::Time;
use ganger_spec::Span;
use ganger_store::{Order, Read, StoreError};

use crate::{keys, storage::Writes};

/// Long enough for a yearly report.
const KEPT_FOR: Span = Span::secs(400 * 86_400);
const DELETED_PER_STEP: usize = 256;

/// Deletes old records as new ones are made. So they never pile up, and an idle server need not
/// wake for them.
#[derive(Debug, Default)]
pub struct UsageExpiry {
    /// The hour up to which there is nothing to do.
    done_until: Time,
}

impl UsageExpiry {
    /// Is called for each new record, with the end of its hour.
    pub fn make_room(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        hour_end: Time,
    ) -> Result<(), StoreError> {
        if hour_end <= self.done_until {
            return Ok(());
        }
        let first_kept = keys::usage_records().u64(hour_end.0.saturating_sub(KEPT_FOR.as_micros()));
        let old = store.scan(
            &keys::usage_records().0,
            &first_kept.0,
            Order::Ascending,
            DELETED_PER_STEP,
        )?;
        if old.len() < DELETED_PER_STEP {
            self.done_until = hour_end;
        }
        for (key, _) in old {
            writes.delete(keys::Key(key));
        }
        Ok(())
    }
}
