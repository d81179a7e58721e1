//! Reading one container's output from its kubelet.
//!
//! A kubelet serves only the newest file of a log that it has rotated. A stream that follows stays
//! in its file until the end of that, and then goes on in the newest.

use std::{cell::RefCell, pin::pin, time::Duration};

use futures_util::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{
    Log,
    lines::{self, Lines},
};
use crate::{
    api::{ApiError, Backoff},
    attempt::{Attempt, View},
    context::Context,
};

const RETRY_DELAY: Duration = Duration::from_secs(1);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(120);
/// A stream that has lasted this long was served, though it brought nothing. A kubelet that cannot
/// be reached fails a call sooner.
const SERVED_AFTER: Duration = Duration::from_secs(50);
/// How often a log is asked for in vain after its container has ended.
const LAST_TRIES: u32 = 3;
/// How much later than its stream a container's status may tell of its end.
const STATUS_LAG: Duration = Duration::from_secs(5);
/// How long lines gather before they are stored. Storing each alone would fall behind a busy
/// container.
const STORE_DELAY: Duration = Duration::from_millis(50);
/// A stream that is further behind than this may miss a whole file. Kubelets rotate every 10s at
/// most.
const MAX_LAG: Duration = Duration::from_secs(3);
const TAIL_LINES: u32 = 1000;
const TAIL_TIMEOUT: Duration = Duration::from_secs(5);
/// The code for a stream in which the kubelet says that it cannot go on.
const GIVEN_UP: u16 = 410;

/// Copies one container's output to the log, over as many streams as that takes.
pub struct ContainerReader<'a> {
    pub cx: &'a Context,
    pub log: &'a Log,
    pub pod_path: String,
    pub container: &'a str,
    pub lines: RefCell<Lines>,
}

impl ContainerReader<'_> {
    /// Returns once the container has ended, and all is copied that can be.
    pub async fn copy(&self, attempt: &Attempt) {
        let has_ended = |view: &View| view.is_over() || view.has_container_exited(self.container);
        let mut is_drained = false;
        let fresh_backoff = || Backoff::between(RETRY_DELAY, LONGEST_RETRY_DELAY);
        let mut backoff = fresh_backoff();
        while !has_ended(&attempt.view.borrow()) {
            let began = Instant::now();
            let last_line = self.lines.borrow().last();
            let read = tokio::select! {
                read = self.resume("follow=true", true) => read,
                never = self.watch_for_rotations() => never,
            };
            if self.lines.borrow().last() != last_line || began.elapsed() >= SERVED_AFTER {
                backoff = fresh_backoff();
            }
            let pause =
                backoff.next_delay().max(if read.is_ok() { STATUS_LAG } else { Duration::ZERO });
            let waiting = Instant::now();
            let _ = timeout(pause, attempt.until(has_ended)).await;
            is_drained = read.is_ok() && waiting.elapsed() < STATUS_LAG;
            attempt.until(|view| !view.is_node_silent || has_ended(view)).await;
        }
        let is_read = self.read_rest(!is_drained).await;
        if !(is_read || is_drained) || self.lines.borrow().expects_more() {
            self.mark_gap();
        }
    }

    /// Like [`Self::copy`], for a container that the kubelet starts again within its pod. Each run
    /// has a log of its own, and only the last two are served.
    pub async fn copy_across_restarts(&self, attempt: &Attempt) {
        let restarts = |view: &View| view.restart_count(self.container);
        let has_skipped_a_run = |copied: i32, run: i32| run > copied + 1;
        let mut copied = 0;
        let mut is_drained = false;
        let mut backoff = Backoff::between(RETRY_DELAY, LONGEST_RETRY_DELAY);
        while !attempt.view.borrow().is_over() {
            let run = restarts(&attempt.view.borrow());
            let may_have_missed = !is_drained || has_skipped_a_run(copied, run);
            let last_line = self.lines.borrow().last();
            let read = tokio::select! {
                read = self.follow_run(run, may_have_missed) => read,
                never = self.watch_for_rotations() => never,
            };
            copied = run;
            is_drained = read.is_ok();
            if self.lines.borrow().last() != last_line {
                backoff = Backoff::between(RETRY_DELAY, LONGEST_RETRY_DELAY);
            }
            let has_moved_on = |view: &View| view.is_over() || restarts(view) != run;
            let pause =
                backoff.next_delay().max(if is_drained { STATUS_LAG } else { Duration::ZERO });
            let _ = timeout(pause, attempt.until(has_moved_on)).await;
            let is_served = |view: &View| !view.is_node_silent && view.is_running(self.container);
            attempt.until(|view| has_moved_on(view) || is_served(view)).await;
        }
        let run = restarts(&attempt.view.borrow());
        let is_read = if run > copied {
            self.copy_run_before(run, !is_drained || has_skipped_a_run(copied, run)).await;
            self.read_rest(false).await
        } else {
            self.read_rest(!is_drained).await || is_drained
        };
        if !is_read || self.lines.borrow().expects_more() {
            self.mark_gap();
        }
    }

    /// The stream is opened first, so that no restart can come between it and the run before.
    async fn follow_run(&self, run: i32, may_have_missed: bool) -> Result<(), ApiError> {
        let latest = self.open(&self.since_last_line("follow=true")).await?;
        self.copy_run_before(run, may_have_missed).await;
        self.lines.borrow_mut().begin_stream(false);
        self.read_to_end(latest).await
    }

    /// It asks even about the first run, since the pod's status may be behind.
    async fn copy_run_before(&self, run: i32, may_have_missed: bool) {
        // Otherwise a gap shows by the last line not coming again.
        let has_no_mark = may_have_missed && self.lines.borrow().last().is_none();
        if has_no_mark && run > 1 {
            self.mark_gap();
        }
        let read = self.resume("previous=true", may_have_missed).await;
        if has_no_mark && run == 1 && read.is_err() {
            self.mark_gap();
        }
    }

    /// Following stops short of a file that was begun at the very end, so this reads once more.
    /// Returns whether the log was served.
    async fn read_rest(&self, may_have_missed: bool) -> bool {
        let mut tries = 0;
        let mut backoff = Backoff::between(RETRY_DELAY / 4, STATUS_LAG);
        loop {
            tries += match self.resume("follow=false", may_have_missed).await {
                Ok(()) => return true,
                // An API server that is busy or away says nothing about the log.
                Err(ApiError { code: 0 | 429 | 503, .. }) => 0,
                Err(ApiError { code: GIVEN_UP, .. }) => LAST_TRIES,
                Err(_) => 1,
            };
            if tries >= LAST_TRIES {
                return false;
            }
            backoff.wait().await;
        }
    }

    /// Marks a gap, and copies only the last lines.
    pub async fn skip_to_tail(&self) {
        self.mark_gap();
        self.lines.borrow_mut().begin_stream(false);
        let _ = timeout(TAIL_TIMEOUT, self.read(&format!("tailLines={TAIL_LINES}"))).await;
        self.store();
    }

    pub fn mark_gap(&self) {
        self.lines.borrow_mut().mark_gap();
        self.store();
    }

    fn store(&self) {
        let (bursts, last) = self.lines.borrow_mut().take();
        if !bursts.is_empty() {
            self.log.store(self.container, &bursts, last.unwrap_or_default());
        }
    }

    /// Reads from just before the last line that was copied.
    async fn resume(&self, options: &str, may_have_missed: bool) -> Result<(), ApiError> {
        self.lines.borrow_mut().begin_stream(may_have_missed);
        self.read(&self.since_last_line(options)).await
    }

    fn since_last_line(&self, options: &str) -> String {
        let last = self.lines.borrow().last();
        match last.and_then(|at| Timestamp::from_second((at / 1_000_000_000) as i64).ok()) {
            Some(time) => format!("{options}&sinceTime={time}"),
            None => options.to_owned(),
        }
    }

    async fn open(&self, options: &str) -> Result<impl AsyncBufRead + use<>, ApiError> {
        let uri =
            format!("{}/log?container={}&timestamps=true&{options}", self.pod_path, self.container);
        let request = http::Request::get(uri).body(Vec::new())?;
        Ok(self.cx.api.client.request_stream(request).await?)
    }

    async fn read(&self, options: &str) -> Result<(), ApiError> {
        self.read_to_end(self.open(options).await?).await
    }

    async fn read_to_end(&self, stream: impl AsyncBufRead) -> Result<(), ApiError> {
        let mut stream = pin!(stream);
        let mut store_at = None;
        let end = loop {
            let chunk = match store_at {
                Some(at) if at > Instant::now() => timeout_at(at, stream.fill_buf()).await.ok(),
                Some(_) => None,
                None => Some(stream.fill_buf().await),
            };
            match chunk {
                None => {
                    self.store();
                    store_at = None;
                }
                Some(Ok([])) if self.lines.borrow().has_kubelet_error => {
                    break Err(ApiError { code: GIVEN_UP, message: "the kubelet gave up".into() });
                }
                Some(Ok([])) => break Ok(()),
                Some(Ok(chunk)) => {
                    let length = chunk.len();
                    self.lines.borrow_mut().add(chunk);
                    stream.consume_unpin(length);
                    store_at.get_or_insert_with(|| Instant::now() + STORE_DELAY);
                }
                Some(Err(error)) => break Err(ApiError::unanswered(error)),
            }
        };
        self.store();
        end
    }

    /// While the stream is behind, looks up the first line of each file, which the stream then has
    /// to meet. It never returns.
    async fn watch_for_rotations<T>(&self) -> T {
        let mut before = self.lines.borrow().last();
        loop {
            sleep(MAX_LAG).await;
            let last = self.lines.borrow().last();
            let limit = Timestamp::now().as_nanosecond() - MAX_LAG.as_nanos() as i128;
            if std::mem::replace(&mut before, last) != last
                && last < Some(limit)
                && let Ok(Some(first)) = timeout(MAX_LAG, self.first_line_time()).await
            {
                self.lines.borrow_mut().expect(first);
            }
        }
    }

    async fn first_line_time(&self) -> Option<i128> {
        let mut stream = pin!(self.open("limitBytes=64").await.ok()?);
        let mut start = Vec::new();
        stream.read_to_end(&mut start).await.ok()?;
        lines::time_of(start.split(|byte| *byte == b' ').next()?)
    }
}
