//! Appending one attempt's output to its job's log.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, Seek, Write},
    ops::Range,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use ganger_core::Date;
use ganger_linux::is_at;

use super::{
    Limit, Source, Stream, format,
    overflow::{self, Chunk, Overflow},
    restore::restore,
    trim::{Fullness, Trimmer},
};
use crate::Clock;

/// How much output, at least, counts as an attempt's last lines.
const TAIL_BYTES: usize = 8 << 10;
/// How far from the end of a log to look for them when their writer has died.
pub const TAIL_GUESS: u64 = 2 * format::MAX_BODY as u64;

/// The writer whose frame crosses a multiple of this sees to the limit. So writers need not agree
/// on anything, and a small log costs none of them a system call.
const CHECK_EVERY: u64 = 128 << 10;

/// A writer does not look for a deletion at every append, since on NFS a look at a file first sends all that was written to it.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// The present length of a log, which may not exist yet.
pub fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

/// Appends one attempt's output to its job's log. Many writers, in several processes, may share
/// a log: each frame is one append, so frames never interleave.
pub struct Writer {
    path: PathBuf,
    source: Source,
    file: Option<File>,
    /// When an append next makes sure that the file has not been deleted.
    next_look: Option<Instant>,
    trimmer: Trimmer,
    must_wait: bool,
    overflow: Option<Overflow>,
    /// All the payload that the writer has taken, whether or not the log keeps it.
    taken: u64,
    span: Option<[u64; 2]>,
    /// The offsets and payload sizes of the last frames.
    tail: VecDeque<(u64, usize)>,
    tail_bytes: usize,
}

impl Writer {
    pub fn new(path: PathBuf, source: Source, limit: Limit) -> Self {
        Self {
            trimmer: Trimmer::new(path.clone(), limit),
            path,
            source,
            file: None,
            next_look: None,
            must_wait: false,
            overflow: None,
            taken: 0,
            span: None,
            tail: VecDeque::new(),
            tail_bytes: 0,
        }
    }

    /// Appends what the attempt has just written. After a failure the whole payload is still to be
    /// appended.
    pub fn append(&mut self, stream: Stream, payload: &[u8]) -> io::Result<()> {
        self.append_dated(stream, Clock::system_date(), payload)
    }

    /// Like [`Self::append`], for what the attempt wrote at an earlier date.
    pub fn append_dated(&mut self, stream: Stream, at: Date, payload: &[u8]) -> io::Result<()> {
        if self.next_look.is_some_and(|next| next <= Instant::now()) {
            self.restore_if_deleted();
        }
        if let Some(overflow) = &mut self.overflow {
            overflow.push(stream, at, payload);
        } else {
            let frame = self.write_frame(stream, at, payload)?;
            if frame.start / CHECK_EVERY < frame.end / CHECK_EVERY {
                self.keep_to_limit(Instant::now());
            }
        }
        self.taken += payload.len() as u64;
        Ok(())
    }

    /// Whether the log is over its limit, and nothing can be dropped before an attached client
    /// has read it. A caller that appends all the same loses nothing, but lets the log grow.
    pub fn must_wait(&self) -> bool {
        self.must_wait
    }

    /// Drops what is too old for the limit. It is also how [`Self::must_wait`] comes to change.
    pub fn keep_to_limit(&mut self, now: Instant) {
        let Some(file) = &self.file else { return };
        // A log that cannot be trimmed for now is still worth writing.
        let fullness = self.trimmer.trim(file, now).unwrap_or(Fullness::WithinLimit);
        self.must_wait = fullness == Fullness::MustWait;
        if let Fullness::Untrimmable { limit, excess } = fullness
            && self.taken >= overflow::QUIET_BYTES
            && self
                .write_frame(Stream::Stderr, Clock::system_date(), overflow::NOTICE.as_bytes())
                .is_ok()
        {
            self.overflow = Some(Overflow::new(limit, excess));
        }
    }

    /// Writes what was held back in memory. Call it after the attempt's last output.
    pub fn finish(&mut self) {
        self.restore_if_deleted();
        for Chunk { stream, at, payload } in
            self.overflow.take().into_iter().flat_map(Overflow::into_chunks)
        {
            if self.write_frame(stream, at, &payload).is_err() {
                return;
            }
        }
    }

    /// While that fails, as when the folder is gone too, output goes on into the deleted file.
    pub fn restore_if_deleted(&mut self) {
        let Some(file) = &self.file else { return };
        self.next_look = Some(Instant::now() + LOOK_INTERVAL);
        if is_at(file, &self.path) {
            return;
        }
        let Ok(moved) = restore(file, &self.path, self.source, self.span()[0]) else { return };
        let Ok(file) = File::options().append(true).open(&self.path) else { return };
        self.file = Some(file);
        if let (Some(first), Some(last)) = (moved.first(), moved.last()) {
            let start = self.span()[0].min(first.start);
            self.span = Some([start, last.end]);
            (self.tail, self.tail_bytes) = ([(start, 0)].into(), 0);
        }
    }

    /// How many bytes the writer has been given.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// Returns where the frame lies.
    fn write_frame(&mut self, stream: Stream, at: Date, payload: &[u8]) -> io::Result<Range<u64>> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                self.next_look = Some(Instant::now() + LOOK_INTERVAL);
                unopened
                    .insert(File::options().append(true).create(true).mode(0o600).open(&self.path)?)
            }
        };
        // One write, because another keeper's frame could land between two.
        let frame = format::encode(self.source, stream, at, payload);
        if file.write(&frame)? < frame.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let end = file.stream_position()?;
        let offset = end.saturating_sub(frame.len() as u64);
        self.span.get_or_insert([offset, end])[1] = end;
        self.tail.push_back((offset, payload.len()));
        self.tail_bytes += payload.len();
        while self.tail_bytes - self.tail[0].1 >= TAIL_BYTES {
            self.tail_bytes -= self.tail[0].1;
            self.tail.pop_front();
        }
        Ok(offset..end)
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
