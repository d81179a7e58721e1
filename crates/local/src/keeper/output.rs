//! Carrying an attempt's output to its job's log.
//!
//! A task writes to pipes, not to the file, so nothing it does can truncate or tear the log.

use std::{
    io::{self, ErrorKind},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::{Duration, Instant},
};

use ganger_engine::log::{MAX_PAYLOAD, Stream, Writer};
use rustix::{
    buffer::spare_capacity,
    fs::{OFlags, fcntl_setfl},
    pipe::{PipeFlags, pipe_with},
};

use super::log_file::LogFile;

const FULL_DISK_RETRY: Duration = Duration::from_millis(250);
const FOLDER_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before another look at an attached client grows between these, with the time waited.
const SHORTEST_READER_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_READER_PAUSE: Duration = Duration::from_millis(250);

/// The pipes of an attempt's standard output and error, and the log that they lead to. While the
/// log cannot take more, the pipes are not read, so the task is held back and loses nothing.
pub struct Output {
    pub log: Writer,
    /// The task's `log`, for as long as that takes what it is given.
    log_file: Option<LogFile>,
    pipes: [Pipe; 2],
    chunk: Vec<u8>,
    /// Set while `chunk` waits for room on the disk. The pipes then fill and hold the task back.
    stall: Option<Stall>,
    /// Set while the log waits for an attached client, which holds the task back in the same way.
    reader_wait: Option<ReaderWait>,
    /// When the log's folder was first found missing.
    folder_missed: Option<Instant>,
}

struct Pipe {
    stream: Stream,
    reader: OwnedFd,
    writer: OwnedFd,
    /// Once the attempt's processes are gone, the bytes that they left in it. An outsider that
    /// was handed the pipe could write for ever.
    left: Option<u64>,
}

struct Stall {
    stream: Stream,
    retry_at: Instant,
}

struct ReaderWait {
    since: Instant,
    retry_at: Instant,
}

impl Output {
    pub fn new(log: Writer, log_file: Option<LogFile>) -> io::Result<Self> {
        let pipe = |stream| -> io::Result<_> {
            let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
            fcntl_setfl(&reader, OFlags::NONBLOCK)?;
            Ok(Pipe { stream, reader, writer, left: None })
        };
        let pipes = [pipe(Stream::Stdout)?, pipe(Stream::Stderr)?];
        Ok(Self {
            log,
            log_file,
            pipes,
            chunk: Vec::with_capacity(MAX_PAYLOAD),
            stall: None,
            reader_wait: None,
            folder_missed: None,
        })
    }

    pub fn writers(&self) -> [BorrowedFd<'_>; 2] {
        self.pipes.each_ref().map(|pipe| pipe.writer.as_fd())
    }

    pub fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let pipes = if self.is_held() { &[][..] } else { &self.pipes };
        pipes.iter().map(|pipe| pipe.reader.as_fd())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let for_disk = self.stall.as_ref().map(|stall| stall.retry_at);
        for_disk.or(self.reader_wait.as_ref().map(|wait| wait.retry_at))
    }

    /// Moves one chunk of each stream, so that a flood does not keep the keeper from its orders.
    pub fn pump(&mut self, now: Instant) {
        if let Some(Stall { stream, .. }) = self.stall.take_if(|stall| stall.retry_at <= now) {
            if self.log.has_room() { self.store(stream, now) } else { self.hold(stream, now) }
        }
        if self.reader_wait.as_ref().is_none_or(|wait| wait.retry_at <= now) {
            self.look_at_reader(now);
        }
        if self.reader_wait.is_none() {
            self.move_chunks(now);
        }
    }

    /// Moves what the processes, which are gone, have left in the pipes. Says whether all of it is
    /// in the log.
    pub fn drain(&mut self, now: Instant) -> bool {
        self.note_bytes_left();
        loop {
            self.pump(now);
            if self.is_held() || self.is_drained() {
                return !self.is_held();
            }
        }
    }

    /// Completes the log. An attempt that was stopped waits for its reader no longer, and what
    /// its pipes still hold goes to the log even if that is over its limit.
    pub fn finish(&mut self, now: Instant) {
        self.note_bytes_left();
        while self.stall.is_none() && !self.is_drained() {
            self.move_chunks(now);
        }
        self.log.finish();
    }

    fn is_held(&self) -> bool {
        self.stall.is_some() || self.reader_wait.is_some()
    }

    fn is_drained(&self) -> bool {
        self.pipes.iter().all(|pipe| pipe.left == Some(0))
    }

    fn note_bytes_left(&mut self) {
        for pipe in &mut self.pipes {
            pipe.left.get_or_insert_with(|| rustix::io::ioctl_fionread(&pipe.reader).unwrap_or(0));
        }
    }

    fn move_chunks(&mut self, now: Instant) {
        for at in 0..self.pipes.len() {
            if self.stall.is_none() && self.pipes[at].read(&mut self.chunk) {
                self.copy_to_file();
                self.store(self.pipes[at].stream, now);
            }
        }
        if self.log.must_wait() {
            self.wait_for_reader(now);
        }
    }

    /// The job's log has all of the output, so the task goes on if its file takes no more.
    fn copy_to_file(&mut self) {
        if let Some(file) = &mut self.log_file
            && let Err(error) = file.append(&self.chunk)
        {
            let notice =
                format!("ganger: {:?} lacks the output from here on: {error}\n", file.path);
            let _ = self.log.append(Stream::Stderr, notice.as_bytes());
            self.log_file = None;
        }
    }

    fn look_at_reader(&mut self, now: Instant) {
        if self.log.must_wait() {
            self.log.keep_to_limit(now);
        }
        if self.log.must_wait() { self.wait_for_reader(now) } else { self.reader_wait = None }
    }

    fn wait_for_reader(&mut self, now: Instant) {
        let since = self.reader_wait.as_ref().map_or(now, |wait| wait.since);
        let pause = ((now - since) / 4).clamp(SHORTEST_READER_PAUSE, LONGEST_READER_PAUSE);
        self.reader_wait = Some(ReaderWait { since, retry_at: now + pause });
    }

    fn store(&mut self, stream: Stream, now: Instant) {
        match self.log.append(stream, &self.chunk).map_err(|error| error.kind()) {
            Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => self.hold(stream, now),
            // A server that runs makes a deleted log folder again at once.
            Err(ErrorKind::NotFound)
                if now < *self.folder_missed.get_or_insert(now) + FOLDER_TIMEOUT =>
            {
                self.hold(stream, now)
            }
            // Waiting mends no other fault, and the task matters more than its output.
            Ok(()) | Err(_) => self.chunk.clear(),
        }
    }

    fn hold(&mut self, stream: Stream, now: Instant) {
        self.stall = Some(Stall { stream, retry_at: now + FULL_DISK_RETRY });
    }
}

impl Pipe {
    fn read(&mut self, chunk: &mut Vec<u8>) -> bool {
        if self.left == Some(0) {
            return false;
        }
        let count = rustix::io::read(&self.reader, spare_capacity(chunk)).unwrap_or(0) as u64;
        self.left = self.left.map(|left| if count == 0 { 0 } else { left.saturating_sub(count) });
        count > 0
    }
}
