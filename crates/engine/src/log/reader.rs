//! Reading a log that may still grow, and may hold torn frames and holes.

use std::{
    collections::VecDeque,
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use ganger_spec::TaskIx;
use rustix::fs::{SeekFrom, seek};

use super::{
    Frame, Stream,
    format::{HEADER, Header, MAGIC, Source, TRAILER},
    gaps::Gaps,
};

/// A read covers many small frames, yet stops well short of a large one that is being skipped.
const READ_AHEAD: usize = 8 << 10;
/// A hole is at least one frame long, and a header never has this many zeros in a row.
const SHORTEST_HOLE: [u8; HEADER + TRAILER] = [0; HEADER + TRAILER];
const DROPPED: &str = "ganger: output was dropped here to keep the log within its limit\n";

/// Reads a log's frames in order. It skips what is torn, and makes up a notice where output was
/// dropped. It may be called again after the end, to follow a log that grows.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    window: Window,
    offset: u64,
    /// What the reader has skipped since the last whole frame.
    skipped: Option<Skipped>,
    /// The log's gaps, which are loaded when a hole is met.
    gaps: Gaps,
    /// The notices that are due, for attempts whose gaps the reader has passed.
    notices: VecDeque<Frame>,
    /// The reader has passed a hole, and cannot tell whose output that was.
    owes_notice: bool,
}

#[derive(Debug)]
struct Skipped {
    from: u64,
    has_hole: bool,
}

/// What lies at the reader's offset.
enum Found {
    Wanted(Frame),
    Unwanted { source: Source, next: u64 },
    Unfinished,
    Damage,
}

impl Reader {
    /// `from` need not be the start of a frame.
    pub fn open(path: impl AsRef<Path>, from: u64) -> io::Result<Self> {
        let path = path.as_ref().to_owned();
        let window = Window { file: File::open(&path)?, at: 0, bytes: Vec::new(), end: u64::MAX };
        Ok(Self {
            path,
            window,
            offset: from,
            skipped: None,
            gaps: Gaps::default(),
            notices: VecDeque::new(),
            owes_notice: false,
        })
    }

    /// Where the next read begins.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Reads as if the file ended at `end`.
    pub fn stop_at(&mut self, end: u64) {
        self.window.end = end;
    }

    /// Whether the next read gives a notice, which a reader opened at [`Self::offset`] would not.
    pub fn has_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    /// The notice for a hole that may have held all the rest of one attempt's output. A caller that
    /// wanted only `source` asks for it after its last read.
    pub fn last_notice(&mut self, source: Source) -> Option<Frame> {
        std::mem::take(&mut self.owes_notice).then(|| notice(source, self.offset))
    }

    /// The next frame whose task, index and attempt number are `wanted`, or `None` at the
    /// present end. `complete` says that no writer remains, so an unfinished frame is torn.
    /// Where an attempt's dropped output ends comes a notice, which takes up no room in the file.
    pub fn read(
        &mut self,
        mut wanted: impl FnMut(TaskIx, u32, u32) -> bool,
        complete: bool,
    ) -> io::Result<Option<Frame>> {
        while !self.has_notices() {
            if self.window.get(self.offset, HEADER)?.len() < HEADER {
                // The last bytes before a set end are too few to be skipped one more time.
                let end =
                    self.window.end.clamp(self.offset, self.offset.saturating_add(HEADER as u64));
                self.end_skip(end, &mut wanted);
                break;
            }
            match self.examine(&mut wanted)? {
                Found::Wanted(_) | Found::Unwanted { .. } if self.skipped.is_some() => {
                    self.end_skip(self.offset, &mut wanted);
                }
                Found::Wanted(Frame { task, index, attempt, .. }) if self.owes_notice => {
                    return Ok(self.last_notice(Source { task, index, attempt }));
                }
                Found::Wanted(frame) => {
                    self.offset = frame.next;
                    return Ok(Some(frame));
                }
                Found::Unwanted { next, .. } => self.offset = next,
                Found::Unfinished if !complete => break,
                Found::Unfinished | Found::Damage => self.skip_damage()?,
            }
        }
        Ok(self.notices.pop_front())
    }

    /// Who wrote the next frame and where it lies, without a read of its payload.
    pub(super) fn skim(&mut self) -> io::Result<Option<(Source, Range<u64>)>> {
        while self.window.get(self.offset, HEADER)?.len() >= HEADER {
            match self.examine(&mut |_, _, _| false)? {
                Found::Unwanted { source, next } => {
                    let frame = self.offset..next;
                    self.offset = next;
                    return Ok(Some((source, frame)));
                }
                Found::Damage => self.skip_damage()?,
                Found::Wanted(_) | Found::Unfinished => break,
            }
        }
        Ok(None)
    }

    fn examine(&mut self, wanted: &mut impl FnMut(TaskIx, u32, u32) -> bool) -> io::Result<Found> {
        let offset = self.offset;
        let header = self.window.get(offset, HEADER)?.get(..HEADER).and_then(Header::decode);
        let Some(header) = header else { return Ok(Found::Damage) };
        let Header { source, stream, length, trailer, .. } = header;
        let Source { task, index, attempt } = source;
        let next = offset + (HEADER + length + TRAILER) as u64;
        let is_wanted = wanted(task, index, attempt);
        let needed = if is_wanted { length + TRAILER } else { TRAILER };
        let Some(rest) = self.window.get(next - needed as u64, needed)?.get(..needed) else {
            return Ok(Found::Unfinished);
        };
        Ok(match rest.strip_suffix(&trailer) {
            Some(_) if !is_wanted => Found::Unwanted { source, next },
            Some(body) => header.decode_body(body).map_or(Found::Damage, |(at, payload)| {
                let bytes = payload.to_vec();
                Found::Wanted(Frame { task, index, attempt, stream, at, offset, next, bytes })
            }),
            None => Found::Damage,
        })
    }

    /// Moves on to the next place where a frame might begin.
    fn skip_damage(&mut self) -> io::Result<()> {
        let skipped = self.skipped.get_or_insert(Skipped { from: self.offset, has_hole: false });
        let data_from = seek(&self.window.file, SeekFrom::Data(self.offset)).unwrap_or(0);
        if self.offset < data_from {
            skipped.has_hole = true;
            self.offset = data_from;
            return Ok(());
        }
        // The ends of a hole, and the whole of a small one, are zeros in blocks that remain.
        let bytes = self.window.get(self.offset, HEADER + TRAILER + MAGIC.len())?;
        let without_magic = bytes.len().saturating_sub(MAGIC.len() - 1).max(1);
        let next_magic = bytes.get(1..).and_then(|rest| memchr::memmem::find(rest, &MAGIC));
        let length = next_magic.map_or(without_magic, |position| position + 1);
        let damage = &bytes[..length.min(bytes.len())];
        skipped.has_hole |= damage.starts_with(&SHORTEST_HOLE) || damage.ends_with(&SHORTEST_HOLE);
        self.offset += length as u64;
        Ok(())
    }

    /// Works out the notices for what was skipped up to `end`.
    fn end_skip(&mut self, end: u64, wanted: &mut impl FnMut(TaskIx, u32, u32) -> bool) {
        let Some(Skipped { from, has_hole: true }) = self.skipped.take() else { return };
        if self.gaps.decided_to < end {
            self.gaps = Gaps::load(&self.path);
        }
        let hole = from..end;
        for source in self.gaps.ending_in(&hole) {
            if wanted(source.task, source.index, source.attempt) {
                self.notices.push_back(Frame { offset: from, ..notice(source, end) });
            }
        }
        self.owes_notice |= self.notices.is_empty() && self.gaps.is_unattributed(&hole);
    }
}

fn notice(Source { task, index, attempt }: Source, offset: u64) -> Frame {
    let (stream, bytes) = (Stream::Stderr, DROPPED.into());
    Frame { task, index, attempt, stream, at: None, offset, next: offset, bytes }
}

impl Frame {
    /// Whether a reader has made the frame up, to say that output was dropped.
    pub fn is_notice(&self) -> bool {
        self.at.is_none() && self.bytes == DROPPED.as_bytes()
    }
}

/// A cached stretch of the file. Frames are never rewritten, so at worst it shows a dropped one.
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
