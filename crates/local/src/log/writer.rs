//! Appending one attempt's output to its job's log.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Seek, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use ganger_spec::Bytes;
use rustix::fs::{FallocateFlags, fallocate};

use super::{Source, Stream, format};

/// How much output, at least, counts as an attempt's last lines.
const TAIL_BYTES: usize = 8 << 10;
/// How far from the end of a log to look for them when their writer has died.
pub const TAIL_GUESS: u64 = 2 * format::MAX_PAYLOAD as u64;

/// Space is given back in multiples of this, which are whole blocks on most file systems.
const SMALLEST_CUT: u64 = 128 << 10;

/// The present length of a log, which may not exist yet.
pub fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

/// How much of a log of this length to drop. It grows in steps, and the one writer whose frame
/// takes a step drops it, so writers need not agree on anything.
fn excess(length: u64, Bytes(limit): Bytes) -> u64 {
    let step = (limit / 8).max(1).next_multiple_of(SMALLEST_CUT);
    length.saturating_sub(limit) / step * step
}

pub struct Writer {
    path: PathBuf,
    source: Source,
    /// How much of the whole log to keep.
    limit: Option<Bytes>,
    file: Option<File>,
    span: Option<[u64; 2]>,
    /// The offsets and payload sizes of the last frames.
    tail: VecDeque<(u64, usize)>,
    tail_bytes: usize,
}

impl Writer {
    pub fn new(path: PathBuf, source: Source, limit: Option<Bytes>) -> Self {
        Self { path, source, limit, file: None, span: None, tail: VecDeque::new(), tail_bytes: 0 }
    }

    /// After a failure the whole payload is still to be written.
    pub fn append(&mut self, stream: Stream, payload: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened
                .insert(File::options().append(true).create(true).mode(0o600).open(&self.path)?),
        };
        // One write, because another keeper's frame could land between two.
        let frame = format::encode(self.source, stream, payload);
        if file.write(&frame)? < frame.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let end = file.stream_position()?;
        let offset = end.saturating_sub(frame.len() as u64);
        if let Some(limit) = self.limit
            && excess(offset, limit) < excess(end, limit)
        {
            // Where the file system has no holes, the log keeps everything.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(file, hole, 0, excess(end, limit));
        }
        self.span.get_or_insert([offset, end])[1] = end;
        self.tail.push_back((offset, payload.len()));
        self.tail_bytes += payload.len();
        while self.tail_bytes - self.tail[0].1 >= TAIL_BYTES {
            self.tail_bytes -= self.tail[0].1;
            self.tail.pop_front();
        }
        Ok(())
    }

    /// Whether the disk has room to spare. Output must not take back the little that the store
    /// needs to recover from a full disk.
    pub fn has_room(&self) -> bool {
        let Some(Ok(disk)) = self.path.parent().map(rustix::fs::statvfs) else { return true };
        let [free, total] = [disk.f_bavail, disk.f_blocks].map(|n| n.saturating_mul(disk.f_frsize));
        total == 0 || free > 2 * (total / 16).min(8 << 20)
    }

    /// An offset before which the attempt has written nothing, and never will.
    pub fn lower_bound(&self) -> u64 {
        self.span.map_or_else(|| length(&self.path), |[from, _]| from)
    }

    pub fn span(&self) -> [u64; 2] {
        self.span.unwrap_or_default()
    }

    pub fn tail(&self) -> u64 {
        self.tail.front().map_or(0, |(offset, _)| *offset)
    }
}
