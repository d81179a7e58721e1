//! Requests about snapshots.

use ganger_api::{Error, RestrictedAction};
use ganger_core::Time;
use ganger_spec::SnapshotId;
use ganger_store::Store;

use crate::{controller::Controller, error::unavailable, gc::FIRST_USE_TIMEOUT};

impl<S: Store> Controller<S> {
    /// Announces an upload, so that it is deleted if no job comes to use it. This must be committed
    /// before the snapshot's file appears.
    pub fn expect_snapshot(&mut self, now: Time, snapshot: &SnapshotId) -> Result<(), Error> {
        self.check_enabled(RestrictedAction::Submit)?;
        self.store.check_room().map_err(unavailable)?;
        self.gc.reviews.add(&mut self.writes, now + FIRST_USE_TIMEOUT, snapshot);
        Ok(())
    }
}
