//! Copying a pod's output to its job's log, so that it outlasts the pod.

mod lines;
mod reader;

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use ganger_engine::{
    AttemptId, Date,
    log::{self, Limit, MAX_PAYLOAD, Stream, Writer},
};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::{
    lines::{Burst, Lines},
    reader::ContainerReader,
};
use super::{Attempt, View};
use crate::{
    context::Context,
    metadata::Replica,
    pod::{path, status},
};

/// The folder that holds each attempt's [`Cursor`].
pub fn cursors(log_dir: &Path) -> PathBuf {
    log_dir.join("cursors")
}

fn cursor_file(cx: &Context, attempt: AttemptId) -> PathBuf {
    cursors(&cx.setup.log_dir).join(attempt.0.to_string())
}

pub fn forget(cx: &Context, attempt: AttemptId) {
    let _ = fs::remove_file(cursor_file(cx, attempt));
}

/// How far the copy has come. It lies beside the log, so a controller has both or neither.
#[derive(Default, Serialize, Deserialize)]
struct Cursor {
    /// The offset in the job's log before which the attempt wrote nothing.
    from: u64,
    /// The time of each container's last line, in Unix nanoseconds.
    lines: BTreeMap<String, i128>,
}

/// The copy of one pod's output in its job's log.
///
/// A new controller goes on from the cursor. Where the kubelet no longer has some output, the log
/// says that there is a gap.
pub struct Log {
    writer: RefCell<Writer>,
    cursor: RefCell<Cursor>,
    cursor_file: PathBuf,
    file: PathBuf,
    is_cut_short: watch::Sender<bool>,
}

impl Log {
    pub fn open(cx: &Context, replica: Replica) -> Self {
        let file = log::path(&cx.setup.log_dir, replica.job);
        let cursor_file = cursor_file(cx, replica.attempt);
        let kept = fs::read(&cursor_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let cursor =
            kept.unwrap_or_else(|| Cursor { from: log::length(&file), ..Cursor::default() });
        let limit = Limit::of(replica.log_limit, None);
        Self {
            writer: Writer::new(file.clone(), replica.source(), limit).into(),
            cursor: cursor.into(),
            is_cut_short: watch::Sender::new(false),
            cursor_file,
            file,
        }
    }

    /// The offset in the job's log before which the attempt wrote nothing.
    pub fn start(&self) -> u64 {
        self.cursor.borrow().from
    }

    /// The offsets between which the attempt's output lies.
    pub fn span(&self) -> [u64; 2] {
        let cursor = self.cursor.borrow();
        let end = if cursor.lines.is_empty() { cursor.from } else { log::length(&self.file) };
        [cursor.from, end]
    }

    /// The offset from which the attempt's last lines lie.
    pub fn tail(&self) -> u64 {
        self.writer.borrow().tail().max(self.start())
    }

    /// How much has been copied, by a measure that only grows.
    pub fn progress(&self) -> u64 {
        self.writer.borrow().taken()
    }

    /// Returns once all is copied that can be.
    pub async fn copy(&self, cx: &Context, attempt: &Attempt) {
        let pod = attempt.pod().unwrap_or_default();
        if let Some(spec) = &pod.spec {
            let containers = spec.init_containers.iter().flatten().chain(&spec.containers);
            join_all(containers.map(|container| self.copy_container(cx, attempt, &container.name)))
                .await;
        }
        self.writer.borrow_mut().finish();
    }

    /// Has [`Self::copy`] skip to the last lines, and return soon.
    pub fn cut_short(&self) {
        self.is_cut_short.send_replace(true);
    }

    async fn copy_container(&self, cx: &Context, attempt: &Attempt, name: &str) {
        attempt.until(|view| view.is_over() || view.container_is(name, status::has_begun)).await;
        if !attempt.view.borrow().container_is(name, status::has_begun) {
            return;
        }
        let Some(pod) = attempt.pod() else { return };
        let lines = Lines::after(self.cursor.borrow().lines.get(name).copied()).into();
        let reader =
            ContainerReader { cx, log: self, container: name, pod_path: path(&pod), lines };
        let is_unreadable = |view: &View| view.is_gone || (view.is_node_silent && view.is_over());
        let restarts = status::restarts_in_place(&pod);
        let cut_short = async {
            let _ = self.is_cut_short.subscribe().wait_for(|is_cut_short| *is_cut_short).await;
        };
        tokio::select! {
            biased;
            () = attempt.until(is_unreadable) => reader.mark_gap(),
            () = cut_short => reader.skip_to_tail().await,
            () = reader.copy_across_restarts(attempt), if restarts => {}
            () = reader.copy(attempt), if !restarts => {}
        }
    }

    /// The task matters more than its output, so what a full disk refuses is dropped.
    fn store(&self, container: &str, bursts: &[Burst], last: i128) {
        let mut writer = self.writer.borrow_mut();
        let mut cursor = self.cursor.borrow_mut();
        for Burst { time, bytes } in bursts {
            let at = Date(u64::try_from(time / 1000).unwrap_or(0));
            for piece in bytes.chunks(MAX_PAYLOAD) {
                if writer.has_room() {
                    let _ = writer.append_dated(Stream::Stdout, at, piece);
                }
            }
        }
        cursor.lines.insert(container.to_owned(), last);
        if let Ok(json) = serde_json::to_vec(&*cursor) {
            let _ = fs::write(&self.cursor_file, json);
        }
    }
}
