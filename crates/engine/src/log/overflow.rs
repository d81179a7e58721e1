//! Bounding a log on a file system that cannot punch holes, such as NFS before version 4.2.
//!
//! Nothing can be taken out of such a log. So once it is full, an attempt that writes much keeps
//! its latest output in memory, and adds that to the log when it ends.

use std::collections::VecDeque;

use ganger_core::Date;

use super::Stream;

/// An attempt that has written less than this goes on writing to a full log.
pub(super) const QUIET_BYTES: u64 = 64 << 10;
const MOST_BYTES: u64 = 4 << 20;

pub(super) const NOTICE: &str = "ganger: the log is full, so output is dropped here; its last part follows at the attempt's end\n";

pub(super) struct Chunk {
    pub stream: Stream,
    pub at: Date,
    pub payload: Vec<u8>,
}

pub(super) struct Overflow {
    chunks: VecDeque<Chunk>,
    bytes: u64,
    capacity: u64,
}

impl Overflow {
    /// `excess` is how far the log is over its `limit`, which the ends of other attempts add to.
    pub fn new(limit: u64, excess: u64) -> Self {
        let capacity = (limit.saturating_sub(excess) / 4).clamp(QUIET_BYTES, MOST_BYTES);
        Self { chunks: VecDeque::new(), bytes: 0, capacity }
    }

    pub fn push(&mut self, stream: Stream, at: Date, payload: &[u8]) {
        self.chunks.push_back(Chunk { stream, at, payload: payload.to_vec() });
        self.bytes += payload.len() as u64;
        while let Some(Chunk { payload: oldest, .. }) = self.chunks.front()
            && self.bytes - oldest.len() as u64 >= self.capacity
        {
            self.bytes -= oldest.len() as u64;
            self.chunks.pop_front();
        }
    }

    pub fn into_chunks(self) -> impl Iterator<Item = Chunk> {
        self.chunks.into_iter()
    }
}
