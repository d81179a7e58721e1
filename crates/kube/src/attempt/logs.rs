//! Copying a pod's output to its job's log, so that it outlasts the pod.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use futures_util::future::join_all;
use ganger_engine::{
    AttemptId,
    log::{self, Limit, MAX_PAYLOAD, Stream, Writer},
};
use k8s_openapi::api::core::v1::ContainerStatus;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Attempt, View, feed::Feed, lines::Lines, path, status};
use crate::{marks::Replica, world::World};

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
    is_cut_short: watch::Sender<bool>,
}

impl Log {
    pub fn open(world: &World, replica: Replica) -> Self {
        let (file, cursor_file) =
            (log::path(&world.setup.log_dir, replica.job), cursor_file(world, replica.attempt));
        let kept = fs::read(&cursor_file).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let cursor =
            kept.unwrap_or_else(|| Cursor { from: log::length(&file), ..Cursor::default() });
        Self {
            writer: Writer::new(file.clone(), replica.source(), Limit::of(replica.log_limit, None))
                .into(),
            cursor: cursor.into(),
            is_cut_short: <_>::default(),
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

    /// How much has been copied, by a measure that only grows.
    pub fn progress(&self) -> u64 {
        self.writer.borrow().taken()
    }

    /// Returns once all is copied that can be.
    pub async fn copy(&self, world: &World, attempt: &Attempt) {
        let pod = attempt.pod().unwrap_or_default();
        let specs = pod
            .spec
            .iter()
            .flat_map(|it| it.init_containers.iter().flatten().chain(&it.containers));
        join_all(specs.map(|container| self.copy_container(world, attempt, &container.name))).await;
        self.writer.borrow_mut().finish();
    }

    /// Has [`Self::copy`] skip to the last lines, and return soon.
    pub fn cut_short(&self) {
        self.is_cut_short.send_replace(true);
    }

    async fn copy_container(&self, world: &World, attempt: &Attempt, name: &str) {
        attempt.until(|view| is_over(view) || is(view, name, status::has_begun)).await;
        let view = attempt.view.borrow().clone();
        let Some(pod) = view.pod.as_ref().filter(|_| is(&view, name, status::has_begun)) else {
            return;
        };
        let lines = Lines::after(self.cursor.borrow().lines.get(name).copied()).into();
        let feed = Feed { world, log: self, container: name, pod: path(pod), lines };
        let mut is_cut_short = self.is_cut_short.subscribe();
        tokio::select! {
            biased;
            () = attempt.until(|view| view.is_gone || (view.is_node_silent && is_over(view))) => feed.mark_gap(),
            true = async { is_cut_short.wait_for(|it| *it).await.is_ok() } => feed.skip_to_tail().await,
            () = feed.copy(attempt) => {}
        }
    }

    /// The task matters more than its output, so what a full disk refuses is dropped.
    pub(super) fn store(&self, container: &str, bytes: &[u8], last: i128) {
        let (mut writer, mut cursor) = (self.writer.borrow_mut(), self.cursor.borrow_mut());
        for piece in bytes.chunks(MAX_PAYLOAD) {
            let _ = writer.has_room().then(|| writer.append(Stream::Stdout, piece));
        }
        cursor.lines.insert(container.to_owned(), last);
        let _ = serde_json::to_vec(&*cursor).map(|json| fs::write(&self.cursor_file, json));
    }
}

fn is(view: &View, container: &str, holds: fn(&ContainerStatus) -> bool) -> bool {
    let mut all = view.pod.iter().flat_map(|pod| status::containers(pod));
    all.any(|it| it.name == container && holds(it))
}

fn is_over(view: &View) -> bool {
    view.is_gone || view.pod.as_deref().is_some_and(status::has_ended)
}

pub(super) fn has_ended(view: &View, container: &str) -> bool {
    is_over(view) || is(view, container, |it| status::termination(it).is_some())
}
