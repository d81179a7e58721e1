//! Copying a pod's output to its job's log, so that it outlasts the pod.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use futures_util::{AsyncReadExt, future::join_all};
use ganger_core::AttemptId;
use ganger_local::log::{self, MAX_PAYLOAD, Stream, Writer};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Attempt, View, path, standing};
use crate::{api::Failure, marks::Replica, world::World};

const RETRY: Duration = Duration::from_secs(1);
/// How often a log is asked for in vain after its container has ended.
const LAST_TRIES: u32 = 3;
const LONGEST_STAMP: usize = 40;

pub fn cursors(log_dir: &Path) -> PathBuf {
    log_dir.join("cursors")
}

fn cursor_file(world: &World, attempt: AttemptId) -> PathBuf {
    cursors(&world.setup.log_dir).join(attempt.0.to_string())
}

pub fn forget(world: &World, attempt: AttemptId) {
    let _ = fs::remove_file(cursor_file(world, attempt));
}

/// How far the copy has come. It lies beside the log, so a controller has both or neither.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// In the job's log: the attempt wrote nothing before this.
    from: u64,
    /// By container: the time of its last line, in Unix nanoseconds.
    lines: BTreeMap<String, i128>,
}

pub struct Log {
    writer: RefCell<Writer>,
    cursor: RefCell<Cursor>,
    cursor_file: PathBuf,
    file: PathBuf,
}

impl Log {
    pub fn open(world: &World, replica: Replica) -> Self {
        let (file, cursor_file) =
            (log::path(&world.setup.log_dir, replica.job), cursor_file(world, replica.attempt));
        let kept = fs::read(&cursor_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let cursor =
            kept.unwrap_or_else(|| Cursor { from: log::length(&file), ..Cursor::default() });
        Self {
            writer: Writer::new(file.clone(), replica.source(), replica.log_limit).into(),
            cursor: cursor.into(),
            cursor_file,
            file,
        }
    }

    pub fn from(&self) -> u64 {
        self.cursor.borrow().from
    }

    /// The offsets between which its output lies, and the one from which its last lines do.
    pub fn span(&self) -> ([u64; 2], u64) {
        let (cursor, tail) = (self.cursor.borrow(), self.writer.borrow().tail());
        let end = if cursor.lines.is_empty() { cursor.from } else { log::length(&self.file) };
        ([cursor.from, end], tail.max(cursor.from))
    }

    /// Returns once all is copied that can be.
    pub async fn copy(&self, world: &World, attempt: &Attempt) {
        let pod = attempt.pod().unwrap_or_default();
        let specs = pod
            .spec
            .iter()
            .flat_map(|it| it.init_containers.iter().flatten().chain(&it.containers));
        join_all(specs.map(|container| self.copy_container(world, attempt, &container.name))).await;
    }

    async fn copy_container(&self, world: &World, attempt: &Attempt, name: &str) {
        let is = |view: &View, holds: fn(&_) -> bool| {
            view.pod
                .iter()
                .flat_map(|pod| standing::containers(pod))
                .any(|it| it.name == name && holds(it))
        };
        let is_over =
            |view: &View| view.is_gone || view.pod.as_deref().is_some_and(standing::has_ended);
        let has_ended =
            |view: &View| is_over(view) || is(view, |it| standing::termination(it).is_some());
        attempt.until(|view| is_over(view) || is(view, standing::has_begun)).await;
        let mut tries = 0;
        while tries < LAST_TRIES {
            let view = attempt.view.borrow().clone();
            let Some(pod) =
                view.pod.as_ref().filter(|_| !view.is_gone && is(&view, standing::has_begun))
            else {
                return;
            };
            // Following can miss the very end, so the last reading comes after it.
            let (path, is_last) = (path(pod), has_ended(&view));
            let read = tokio::select! {
                read = self.read(world, &path, name, !is_last) => read,
                () = attempt.until(|view| view.is_gone || (view.is_node_silent && is_over(view))) => return,
            };
            match (is_last, read) {
                (true, Ok(())) => return,
                (true, Err(failure)) => {
                    // An API server that is busy or away says nothing about the log.
                    tries += u32::from(!matches!(failure.code, 0 | 429 | 503));
                    tokio::time::sleep(RETRY / 4).await;
                }
                (false, _) => drop(timeout(RETRY, attempt.until(has_ended)).await),
            }
        }
    }

    /// Reads the stream to its end.
    async fn read(
        &self,
        world: &World,
        pod: &str,
        container: &str,
        follows: bool,
    ) -> Result<(), Failure> {
        let after = self.cursor.borrow().lines.get(container).copied();
        let since = after.and_then(|at| Timestamp::from_second((at / 1_000_000_000) as i64).ok());
        let since = since.map(|time| format!("&sinceTime={time}")).unwrap_or_default();
        let uri =
            format!("{pod}/log?container={container}&timestamps=true&follow={follows}{since}");
        let Ok(request) = http::Request::get(uri).body(Vec::new()) else { return Ok(()) };
        let stream = world.api.client.request_stream(request).await?;
        let (mut stream, mut lines, mut chunk) =
            (pin!(stream), Lines::after(after), vec![0; 8 << 10]);
        loop {
            match stream.read(&mut chunk).await {
                Ok(0) => return Ok(()),
                Ok(length) => self.store(container, &lines.strip(&chunk[..length]), lines.last),
                Err(error) => return Err(Failure { code: 0, message: error.to_string() }),
            }
        }
    }

    /// The task matters more than its output, so what a full disk refuses is dropped.
    fn store(&self, container: &str, bytes: &[u8], last: Option<i128>) {
        let Some(last) = last.filter(|_| !bytes.is_empty()) else { return };
        let (mut writer, mut cursor) = (self.writer.borrow_mut(), self.cursor.borrow_mut());
        for piece in bytes.chunks(MAX_PAYLOAD) {
            let _ = writer.has_room().then(|| writer.append(Stream::Stdout, piece));
        }
        cursor.lines.insert(container.to_owned(), last);
        let _ = serde_json::to_vec(&*cursor).map(|json| fs::write(&self.cursor_file, json));
    }
}

/// Takes the time off each line of a stream, and drops the lines that were copied before.
struct Lines {
    /// Lines up to this time are dropped, until one is later.
    known_until: Option<i128>,
    last: Option<i128>,
    /// `Some` at the start of a line.
    stamp: Option<Vec<u8>>,
    is_wanted: bool,
}

impl Lines {
    fn after(known_until: Option<i128>) -> Self {
        Self { known_until, last: None, stamp: Some(Vec::new()), is_wanted: false }
    }

    fn strip(&mut self, chunk: &[u8]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(chunk.len());
        for mut piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            let ends_line = piece.ends_with(b"\n");
            if let Some(mut stamp) = self.stamp.take() {
                let space = piece.iter().position(|byte| *byte == b' ');
                stamp.extend(piece.iter().take(space.unwrap_or(LONGEST_STAMP).min(LONGEST_STAMP)));
                piece = space.map_or(&[], |space| &piece[space + 1..]);
                self.begin_line(&stamp);
                self.stamp = Some(stamp).filter(|it| space.is_none() && it.len() < LONGEST_STAMP);
                self.is_wanted &= space.is_some();
            }
            kept.extend_from_slice(if self.is_wanted { piece } else { &[] });
            if ends_line {
                self.stamp = Some(Vec::new());
            }
        }
        kept
    }

    /// A line without a time is the kubelet's own, as when it has removed the container.
    fn begin_line(&mut self, stamp: &[u8]) {
        let time = str::from_utf8(stamp).ok().and_then(|text| text.parse::<Timestamp>().ok());
        let time = time
            .map(Timestamp::as_nanosecond)
            .filter(|time| self.known_until.is_none_or(|it| it < *time));
        self.is_wanted = time.is_some();
        if self.is_wanted {
            (self.known_until, self.last) = (None, self.last.max(time));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_taken_off_however_the_stream_is_cut() {
        let stream =
            b"1970-01-01T00:00:01.000000005Z old\n1970-01-01T00:00:02Z a b\nunable to retrieve\n\
                       1970-01-01T00:00:01Z \n1970-01-01T00:00:03Z no end";
        for size in 1..stream.len() {
            let mut lines = Lines::after(Some(1_000_000_005));
            let kept: Vec<u8> = stream.chunks(size).flat_map(|chunk| lines.strip(chunk)).collect();
            assert_eq!(String::from_utf8_lossy(&kept), "a b\n\nno end", "in chunks of {size}");
            assert_eq!(lines.last, Some(3_000_000_000));
        }
    }
}
