//! The part of a job's log that one request asks for, and how far it has been sent.

use std::{collections::HashMap, fs, io, mem, ops::ControlFlow, path::PathBuf, sync::Arc};

use ganger_api::{Chunk, Error, LogsQuery, Stream};
use ganger_controller::{find_subset, load, unavailable};
use ganger_core::{Date, Part, Plan};
use ganger_engine::log;
use ganger_spec::{Indexes, JobId, TaskIx, TaskSpec};
use ganger_store::Read;

use super::tail::{Cuts, Search};

/// How much one read gathers before it lets other requests have the store.
const BATCH_BYTES: usize = 256 << 10;
const REPLICAS_REMEMBERED: usize = 100_000;
/// How much of a log's end is searched first for the last lines.
const FIRST_TAIL_SEARCH: u64 = 256 << 10;

/// How many replicas are looked at for a sign that a missing log once had output.
const REPLICAS_SEARCHED: usize = 1000;

/// A cursor in a job's log, which yields the output of the replicas and attempts that were asked
/// for. It holds no file open between reads.
pub struct Selection {
    job: JobId,
    plan: Arc<Plan>,
    path: PathBuf,
    pub part: Option<Part>,
    /// Narrows a part that is a task.
    indexes: Option<Indexes>,
    attempts: Attempts,
    offset: u64,
    /// The log's length at the first request. Earlier attempts are hidden only before it, and a
    /// request that does not follow ends there.
    horizon: u64,
    follow: bool,
    /// Where each replica's output begins, if only its last lines are asked for.
    cuts: Cuts,
    since: Option<Date>,
    has_looked_for_loss: bool,
    /// The attempt that is asked for, if that is a single one and has ended.
    only_source: Option<log::Source>,
    /// Set if the job's tasks wait for this reader.
    attachment: Option<log::Attachment>,
}

/// Which attempts of each replica are shown.
enum Attempts {
    All,
    Numbered(u32),
    Latest { running: HashMap<(TaskIx, u32), u32>, ended: HashMap<(TaskIx, u32), u32> },
}

fn unreadable(error: io::Error) -> Error {
    Error::unavailable(format!("cannot read the log: {error}"))
}

/// About how many bytes a frame takes on its way to a client.
fn weight(frame: &log::Frame) -> usize {
    frame.bytes.len() + 100
}

/// The task and index of the replica that `part` selects, if it selects just one.
fn only_replica(plan: &Plan, part: Option<Part>) -> Option<(TaskIx, u32)> {
    let Part { task, index } = match part {
        Some(part) => part,
        None if plan.spec().tasks.len() == 1 => Part { task: TaskIx(0), index: None },
        None => return None,
    };
    match index {
        Some(index) => Some((task, index)),
        None if expected_replicas(plan.task(task)) == 1 => Some((task, 0)),
        None => None,
    }
}

/// A reader that follows keeps the plan that it began with. A task that had yet to get its items then
/// counts as several replicas, so that their lines are told apart.
fn expected_replicas(task: &TaskSpec) -> u64 {
    if task.awaits_items() { 2 } else { task.replica_count() }
}

/// Reads a chunk's `next`, which is `OFFSET-HORIZON`.
fn parse_cursor(text: &str) -> Option<(u64, u64)> {
    let (offset, horizon) = text.split_once('-')?;
    // The kernel takes offsets as signed numbers.
    let offset: i64 = offset.parse().ok()?;
    Some((offset.cast_unsigned(), horizon.parse().ok()?))
}

impl Selection {
    pub fn new(
        store: &impl Read,
        job: JobId,
        plan: Arc<Plan>,
        path: PathBuf,
        query: &LogsQuery,
    ) -> Result<Self, Error> {
        let subset = find_subset(&plan, query.task.as_ref(), query.index, query.indexes.as_ref())?;
        let part = subset.map(|subset| Part { task: subset.task, index: query.index });
        let mut running = HashMap::new();
        if query.all != Some(true) {
            for allocation in load::allocations(store).map_err(unavailable)? {
                if allocation.job == job
                    && let Some(attempt) = allocation.live().next()
                {
                    running.insert((allocation.task, attempt.index), attempt.number());
                }
            }
        }
        let follow = query.follow == Some(true);
        let mut horizon = fs::metadata(&path).map_or(0, |found| found.len());
        let mut offset = 0;
        let mut only_source = None;
        // One replica's output can be found without reading what came before it.
        if query.all != Some(true)
            && let Some((task, index)) = only_replica(&plan, part)
        {
            let latest = load::latest_attempt(store, job, task, index).map_err(unavailable)?;
            let in_allocation = running.get(&(task, index)).copied();
            let last = in_allocation.or(latest.map(|(number, _)| number)).unwrap_or(0);
            let number = query.attempt.unwrap_or(last);
            if query.attempt == Some(0) || (number > last && !follow) {
                let name = plan.task_name(task);
                return Err(Error::not_found(format!(
                    "{name} has no attempt {number}; it has had {last}"
                )));
            }
            if let Some(record) =
                load::attempt(store, job, task, index, number).map_err(unavailable)?
            {
                only_source = Some(log::Source { task, index, attempt: number });
                offset = record.ending.log[0];
                horizon = horizon.min(record.ending.log[1]);
            }
        }
        let mut resumes_at = None;
        if let Some(from) = &query.from {
            let invalid = || Error::invalid(format!("from: {from:?} is not the `next` of a chunk"));
            let (next, first_horizon) = parse_cursor(from).ok_or_else(invalid)?;
            (resumes_at, horizon) = (Some(next), first_horizon);
        }
        let attempts = match (query.attempt, query.all) {
            (Some(number), _) => Attempts::Numbered(number),
            (None, Some(true)) => Attempts::All,
            (None, _) => Attempts::Latest { running, ended: HashMap::new() },
        };
        let mut selection = Self {
            job,
            plan,
            path,
            part,
            indexes: query.indexes.clone(),
            attempts,
            offset,
            horizon,
            follow,
            cuts: Cuts::default(),
            since: query.since.map(Date::from),
            has_looked_for_loss: false,
            only_source,
            attachment: None,
        };
        // A reader that resumes has its first horizon, and so gets the same cuts again.
        if let Some(lines) = query.tail {
            selection.skip_to_last(store, lines)?;
        }
        selection.offset = resumes_at.unwrap_or(selection.offset);
        Ok(selection)
    }

    /// Leaves out all but each replica's last `lines` before the horizon. Ever more of the log's end
    /// is searched until it has them, so that a long log costs no more than a short one.
    fn skip_to_last(&mut self, store: &impl Read, lines: u32) -> Result<(), Error> {
        if lines == 0 {
            self.offset = self.horizon;
            return Ok(());
        }
        if self.replicas() > REPLICAS_REMEMBERED as u64 {
            return Err(Error::invalid(format!(
                "tail: is for at most {REPLICAS_REMEMBERED} replicas; name a task or a replica"
            )));
        }
        let mut length = FIRST_TAIL_SEARCH;
        loop {
            let from = self.horizon.saturating_sub(length).max(self.offset);
            self.cuts = self.find_cuts(store, from, lines)?;
            if self.cuts.replicas() >= self.replicas() {
                self.offset = self.cuts.earliest().unwrap_or(from);
                return Ok(());
            }
            if from == self.offset {
                return Ok(());
            }
            length = length.saturating_mul(4);
        }
    }

    fn find_cuts(&mut self, store: &impl Read, from: u64, lines: u32) -> Result<Cuts, Error> {
        let mut reader = match log::Reader::open(&self.path, from) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Cuts::default()),
            reader => reader.map_err(unreadable)?,
        };
        reader.stop_at(self.horizon);
        let wanted = self.filter();
        let mut search = Search::new(lines);
        while let Some(frame) = reader.read(&wanted, true).map_err(unreadable)? {
            if !frame.is_notice() && !self.is_superseded(store, &frame)? {
                search.add(&frame);
            }
        }
        Ok(search.finish())
    }

    /// Says whether a task, index and attempt number are among those that were asked for.
    fn filter(&self) -> impl Fn(TaskIx, u32, u32) -> bool + use<> {
        let only = if let Attempts::Numbered(number) = self.attempts { Some(number) } else { None };
        let part = self.part;
        let indexes = self.indexes.clone();
        let known = self.plan.spec().tasks.len();
        move |task: TaskIx, index, attempt| {
            task.at() < known
                && part.is_none_or(|part| part.covers(task, index))
                && indexes.as_ref().is_none_or(|indexes| indexes.contains(index))
                && only.is_none_or(|only| only == attempt)
        }
    }

    /// Has the job's tasks wait for this reader, if one is expected and this one follows them all.
    pub fn attach(&mut self) {
        if self.follow && self.part.is_none() {
            self.attachment = log::Attachment::connect(&self.path);
        }
    }

    /// The value of `from` that goes on at this offset.
    fn cursor_at(&self, offset: u64) -> String {
        format!("{offset}-{}", self.horizon)
    }

    /// The value of `from` that goes on where the next read would.
    pub fn cursor(&self) -> String {
        self.cursor_at(self.offset)
    }

    pub fn replicas(&self) -> u64 {
        if let Some(indexes) = &self.indexes {
            return indexes.count();
        }
        match self.part {
            Some(Part { index: Some(_), .. }) => 1,
            Some(Part { task, .. }) => expected_replicas(self.plan.task(task)),
            None => self.plan.spec().tasks.values().map(expected_replicas).sum(),
        }
    }

    /// The next chunks; none at the present end. `complete` says that nothing more is coming.
    pub fn read(&mut self, store: &impl Read, complete: bool) -> Result<Vec<Chunk>, Error> {
        // The chunks of the last read have been sent by now.
        if let Some(attachment) = &self.attachment {
            attachment.advance(self.offset);
        }
        let chunks = self.read_batch(store, complete)?;
        if chunks.is_empty()
            && let Some(attachment) = &self.attachment
        {
            if complete {
                attachment.detach();
            } else {
                attachment.advance(self.offset);
            }
        }
        Ok(chunks)
    }

    fn read_batch(&mut self, store: &impl Read, complete: bool) -> Result<Vec<Chunk>, Error> {
        let mut reader = match log::Reader::open(&self.path, self.offset) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return self.notice_of_loss(store, complete);
            }
            reader => reader.map_err(unreadable)?,
        };
        if !self.follow {
            reader.stop_at(self.horizon);
        }
        let wanted = self.filter();
        let mut frames: Vec<log::Frame> = Vec::new();
        let mut bytes = 0;
        while bytes < BATCH_BYTES || reader.has_notices() {
            let frame = reader.read(&wanted, complete).map_err(unreadable)?;
            let Some(frame) = frame.or_else(|| reader.last_notice(self.only_source?)) else {
                break;
            };
            if frame.at.is_some() && frame.at < self.since {
                // What was dropped before this frame is too old as well.
                while let Some(notice) = frames.pop_if(|frame| frame.is_notice()) {
                    bytes -= weight(&notice);
                }
            } else if !self.is_superseded(store, &frame)?
                && let Some(frame) = self.cuts.apply(frame)
            {
                bytes += weight(&frame);
                frames.push(frame);
            }
        }
        self.offset = reader.offset();
        Ok(frames.into_iter().map(|frame| self.chunk(frame)).collect())
    }

    /// Tells the reader that a missing log once had output. The notice is given once, and not
    /// while a reader that follows may yet see the log come back.
    fn notice_of_loss(&mut self, store: &impl Read, complete: bool) -> Result<Vec<Chunk>, Error> {
        if (self.follow && !complete) || mem::replace(&mut self.has_looked_for_loss, true) {
            return Ok(Vec::new());
        }
        let mut notice = None;
        let mut seen = 0;
        let from = self.part.map_or((TaskIx(0), 0), |part| (part.task, part.index.unwrap_or(0)));
        let visited = load::visit_latest(store, self.job, from, |latest| {
            let [start, end] = latest.record.ending.log;
            if start < end && self.part.is_none_or(|part| part.covers(latest.task, latest.index)) {
                notice = Some(log::Frame {
                    task: latest.task,
                    index: latest.index,
                    attempt: latest.number,
                    stream: log::Stream::Stderr,
                    at: None,
                    offset: self.offset,
                    next: self.offset,
                    bytes: b"ganger: this job's log has been deleted, or is on another machine\n"
                        .into(),
                });
            }
            seen += 1;
            if notice.is_some() || seen == REPLICAS_SEARCHED {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        visited.map_err(unavailable)?;
        Ok(notice.into_iter().map(|frame| self.chunk(frame)).collect())
    }

    /// Whether the frame is hidden because its replica has had a later attempt.
    fn is_superseded(&mut self, store: &impl Read, frame: &log::Frame) -> Result<bool, Error> {
        let Attempts::Latest { running, ended } = &mut self.attempts else { return Ok(false) };
        let replica = (frame.task, frame.index);
        let latest = match running.get(&replica).or(ended.get(&replica)) {
            _ if frame.offset >= self.horizon => return Ok(false),
            Some(number) => *number,
            None => {
                let latest = load::latest_attempt(store, self.job, frame.task, frame.index);
                if ended.len() >= REPLICAS_REMEMBERED {
                    ended.clear();
                }
                *ended
                    .entry(replica)
                    .or_insert(latest.map_err(unavailable)?.map_or(0, |(number, _)| number))
            }
        };
        Ok(frame.attempt < latest)
    }

    fn chunk(&self, frame: log::Frame) -> Chunk {
        let (text, base64) = Chunk::encode(frame.bytes);
        Chunk {
            task: self.plan.task_name(frame.task).clone(),
            index: frame.index,
            replicas: expected_replicas(self.plan.task(frame.task)) as u32,
            attempt: frame.attempt,
            stream: match frame.stream {
                log::Stream::Stdout => Stream::Stdout,
                log::Stream::Stderr => Stream::Stderr,
            },
            at: frame.at.map(Date::timestamp),
            next: self.cursor_at(frame.next),
            text,
            base64,
        }
    }
}
