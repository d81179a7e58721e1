//! How much of its latest output a log keeps.

use std::path::Path;

use ganger_linux::disk::Space;
use ganger_spec::Bytes;

const LARGEST_DEFAULT: u64 = 128 << 20;
/// A log keeps this much for as long as the disk has twice as much room.
const USUAL_LEAST: u64 = 1 << 20;
/// Half of this must hold the largest frame, or a writer could wait for a reader that waits for it.
const LEAST: u64 = 256 << 10;
/// By default a log takes this fraction of the room, so that each further one leaves some too.
const FRACTION_OF_ROOM: u64 = 32;

/// The size beyond which a log drops old output from its middle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// The job's `log_limit`.
    Fixed(Bytes),
    /// The default, which shrinks with the room on the disk, and with the quota of the job's owner.
    Default { quota: Option<Bytes> },
}

impl Limit {
    pub fn of(log_limit: Option<Bytes>, quota: Option<Bytes>) -> Self {
        log_limit.map_or(Self::Default { quota }, Self::Fixed)
    }

    /// The limit in bytes at present, for a log in `folder` that takes `taken` bytes of its disk.
    pub(super) fn bytes(self, folder: &Path, taken: u64) -> u64 {
        match self {
            Self::Fixed(Bytes(limit)) => limit.max(LEAST),
            Self::Default { quota } => {
                let disk = Space::of(folder).ok().and_then(|space| space.bytes);
                let room = disk.map_or(u64::MAX, |disk| disk.free + taken);
                default_for(quota.map_or(room, |quota| room.min(quota.0)))
            }
        }
    }
}

fn default_for(room: u64) -> u64 {
    (room / FRACTION_OF_ROOM).max(USUAL_LEAST.min(room / 2)).clamp(LEAST, LARGEST_DEFAULT)
}
