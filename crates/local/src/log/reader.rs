//! Reading a log that may still grow and may hold torn frames.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use ganger_spec::TaskIx;
use rustix::fs::{SeekFrom, seek};

use super::{
    Frame, Stream,
    format::{HEADER, Header, MAGIC, Source, TRAILER},
};

/// Enough for many small frames, yet well short of a large one that is being skipped.
const READ_AHEAD: usize = 8 << 10;
const DROPPED: &str = "ganger: earlier output was dropped to keep within `log_limit`\n";

#[derive(Debug)]
pub struct Reader {
    window: Window,
    offset: u64,
    /// It has passed over dropped output, and not said so yet.
    owes_notice: bool,
}

/// What lies at the reader's offset.
enum Found {
    Wanted(Frame),
    Unwanted { next: u64 },
    Unfinished,
    Damage,
}

impl Reader {
    /// `from` need not be the start of a frame.
    pub fn open(path: impl AsRef<Path>, from: u64) -> io::Result<Self> {
        let window = Window { file: File::open(path)?, at: 0, bytes: Vec::new(), end: u64::MAX };
        Ok(Self { window, offset: from, owes_notice: false })
    }

    /// Where the next read begins.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Reads as if the file ended at `end`.
    pub fn stop_at(&mut self, end: u64) {
        self.window.end = end;
    }

    /// The next frame whose task, index and attempt number are `wanted`, or `None` at the
    /// present end. `complete` says that no writer remains, so an unfinished frame is torn.
    /// In the place of dropped output comes a notice, which takes up no room in the file.
    pub fn read(
        &mut self,
        mut wanted: impl FnMut(TaskIx, u32, u32) -> bool,
        complete: bool,
    ) -> io::Result<Option<Frame>> {
        while self.window.get(self.offset, HEADER)?.len() >= HEADER {
            match self.examine(&mut wanted)? {
                Found::Wanted(frame) if self.owes_notice => {
                    self.owes_notice = false;
                    let (stream, bytes) = (Stream::Stderr, DROPPED.into());
                    return Ok(Some(Frame { stream, bytes, next: frame.offset, ..frame }));
                }
                Found::Wanted(frame) => {
                    self.offset = frame.next;
                    return Ok(Some(frame));
                }
                Found::Unwanted { next } => self.offset = next,
                Found::Unfinished if !complete => break,
                Found::Unfinished | Found::Damage => self.skip_damage()?,
            }
        }
        Ok(None)
    }

    fn examine(&mut self, wanted: &mut impl FnMut(TaskIx, u32, u32) -> bool) -> io::Result<Found> {
        let offset = self.offset;
        let header = self.window.get(offset, HEADER)?.get(..HEADER).and_then(Header::decode);
        let Some(Header { source, stream, length, payload_crc, trailer }) = header else {
            return Ok(Found::Damage);
        };
        let Source { task, index, attempt } = source;
        let next = offset + (HEADER + length + TRAILER) as u64;
        let is_wanted = wanted(task, index, attempt);
        let needed = if is_wanted { length + TRAILER } else { TRAILER };
        let Some(rest) = self.window.get(next - needed as u64, needed)?.get(..needed) else {
            return Ok(Found::Unfinished);
        };
        Ok(match rest.strip_suffix(&trailer) {
            Some(_) if !is_wanted => Found::Unwanted { next },
            Some(payload) if crc32fast::hash(payload) == payload_crc => {
                let bytes = payload.to_vec();
                Found::Wanted(Frame { task, index, attempt, stream, offset, next, bytes })
            }
            _ => Found::Damage,
        })
    }

    /// Moves on to the next place where a frame might begin.
    fn skip_damage(&mut self) -> io::Result<()> {
        let kept_from = seek(&self.window.file, SeekFrom::Data(0)).unwrap_or(0);
        if self.offset < kept_from {
            (self.offset, self.owes_notice) = (kept_from, true);
            return Ok(());
        }
        self.offset += 1;
        let bytes = self.window.get(self.offset, HEADER)?;
        let without_magic = bytes.len().saturating_sub(MAGIC.len() - 1);
        self.offset += memchr::memmem::find(bytes, &MAGIC).unwrap_or(without_magic) as u64;
        Ok(())
    }
}

/// A cached stretch of the file, in which no frame is ever rewritten.
#[derive(Debug)]
struct Window {
    file: File,
    at: u64,
    bytes: Vec<u8>,
    end: u64,
}

impl Window {
    /// The bytes from `from` on: at least `needed`, unless the end comes first.
    fn get(&mut self, from: u64, needed: usize) -> io::Result<&[u8]> {
        if from >= self.end.min(i64::MAX as u64 / 2) {
            return Ok(&[]);
        }
        if from < self.at || from + needed as u64 > self.at + self.bytes.len() as u64 {
            self.fill(from, needed)?;
        }
        let bytes = &self.bytes[(from - self.at) as usize..];
        Ok(&bytes[..(bytes.len() as u64).min(self.end - from) as usize])
    }

    fn fill(&mut self, from: u64, needed: usize) -> io::Result<()> {
        self.at = from;
        self.bytes.resize((needed + HEADER).max(READ_AHEAD), 0);
        let mut filled = 0;
        let outcome = loop {
            match self.file.read_at(&mut self.bytes[filled..], from + filled as u64) {
                Ok(count) if count > 0 && filled + count < needed => filled += count,
                Ok(count) => break Ok(filled + count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        self.bytes.truncate(*outcome.as_ref().unwrap_or(&0));
        outcome.map(drop)
    }
}
