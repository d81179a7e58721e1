//! Lists replicas. Only those that have had an attempt have records, so the list merges the stored
//! attempts with the ranges between them.

use std::{collections::BTreeMap, ops::ControlFlow};

use ganger_api::{self as api, Error, ReplicasQuery};
use ganger_core::{
    Allocation, Attempt, AttemptRecord, Cause, Core, Dates, FailedReplica, Job, JobRecord, Plan,
    SavedState, TaskState, Time,
};
use ganger_spec::{Indexes, TaskIx};
use ganger_store::Read;

use super::{
    paging::{page_size, stop_if},
    part::find_subset,
};
use crate::{error::unavailable, storage::load, view};

/// A task and an index in it. Replicas are listed in this order.
type Position = (TaskIx, u32);

/// How many replicas' attempts are read in vain before a new scan is the cheaper way past them.
const MAX_SKIPPED: u32 = 256;

/// Describes a replica that has failed for good. Its last lines are for the caller to fill in.
pub fn failure(
    dates: &Dates,
    plan: &Plan,
    failed: &FailedReplica,
    record: &AttemptRecord,
) -> api::Failure {
    let position = (failed.task, failed.index);
    let replica =
        replica(plan, position, TaskState::Failed, failed.attempt, view::attempt(dates, record));
    api::Failure { replica, tolerated: failed.tolerated, last_lines: Vec::new() }
}

fn replica(
    plan: &Plan,
    (task, index): Position,
    state: TaskState,
    attempts: u32,
    latest: api::Attempt,
) -> api::Replica {
    api::Replica {
        task: plan.task_name(task).clone(),
        index,
        item: plan.item_label(task, index),
        state: view::task_state(state),
        attempts,
        latest,
    }
}

/// Lists one page of a job's replicas.
pub fn page(
    store: &impl Read,
    now: Time,
    record: JobRecord,
    query: &ReplicasQuery,
) -> Result<api::ReplicaPage, Error> {
    let id = record.id;
    let mut allocations = load::allocations(store).map_err(unavailable)?;
    allocations.retain(|allocation| allocation.job == id);
    // A core of this one job derives its tasks' states just as the real one does.
    let jobs = vec![load::job(store, record).map_err(unavailable)?];
    let core = Core::restore(now, SavedState { jobs, allocations, ..SavedState::default() });
    let job = core.job(id).expect("the job that was restored");

    let subset = find_subset(job.plan(), query.task.as_ref(), query.index, query.indexes.as_ref())?;
    let (start, end) = match &subset {
        None => ((TaskIx(0), 0), (TaskIx(job.plan().task_count() as u32), 0)),
        Some(part) => match &part.indexes {
            None => ((part.task, 0), (TaskIx(part.task.0 + 1), 0)),
            Some(indexes) => ((part.task, indexes.first()), (part.task, indexes.last() + 1)),
        },
    };
    let start = query.from.as_deref().map_or(Ok(start), parse_position)?.max(start);
    let mut in_allocations = BTreeMap::new();
    for allocation in core.allocations_of(job) {
        for (index, live) in Live::all_in(allocation) {
            in_allocations.insert((allocation.task, index), live);
        }
    }
    let limit = page_size(query.limit);
    let mut lister = Lister {
        job,
        now,
        dates: load::dates(store).map_err(unavailable)?,
        in_allocations,
        wanted: query.state,
        indexes: query.indexes.as_ref(),
        limit,
        next: start,
        end,
        last_task: start.0,
        rows_of_last_task: 0,
        rows: Vec::new(),
    };
    let mut scan_from = None;
    if lister.fill_up_to(start).is_continue() {
        scan_from = Some(lister.next);
    }
    while let Some(from) = scan_from.take() {
        let mut skipped = 0;
        let visited = load::visit_latest(store, id, from, |latest| {
            let position = (latest.task, latest.index);
            lister.fill_up_to(position)?;
            if position == lister.next {
                skipped = 0;
                return lister.add(Some((latest.number, &latest.record)));
            }
            skipped += 1;
            if skipped < MAX_SKIPPED {
                return ControlFlow::Continue(());
            }
            scan_from = Some(lister.next);
            ControlFlow::Break(())
        });
        visited.map_err(unavailable)?;
    }
    let _ = lister.fill_up_to(end);
    let is_cut = lister.rows.len() > limit;
    lister.rows.truncate(limit);
    let (task, index) = lister.next;
    let next = is_cut.then(|| format!("{}-{}", task.0, index - 1));
    Ok(api::ReplicaPage { replicas: lister.rows, next })
}

fn parse_position(text: &str) -> Result<Position, Error> {
    let parsed = text
        .split_once('-')
        .and_then(|(task, index)| Some((TaskIx(task.parse().ok()?), index.parse().ok()?)));
    parsed.ok_or_else(|| Error::invalid(format!("from: {text:?} is not the `next` of a page")))
}

/// The attempt that a replica has in an allocation.
#[derive(Clone, Copy)]
pub(super) enum Live<'a> {
    Current(&'a Attempt),
    /// The attempt waits for those before it in the same allocation.
    CommittedAhead,
}

impl<'a> Live<'a> {
    /// The allocation's attempts, each with its replica's index.
    pub fn all_in(allocation: &'a Allocation) -> impl Iterator<Item = (u32, Self)> {
        allocation.live().enumerate().map(|(place, attempt)| {
            (attempt.index, if place == 0 { Self::Current(attempt) } else { Self::CommittedAhead })
        })
    }
}

/// All that is known of one replica.
pub(super) struct Facts<'a> {
    pub job: &'a Job,
    pub position: Position,
    pub live: Option<Live<'a>>,
    /// Its latest attempt that is over, with that one's number.
    pub latest: Option<(u32, &'a AttemptRecord)>,
}

impl Facts<'_> {
    fn state(&self) -> TaskState {
        let (task, index) = self.position;
        match self.live {
            Some(Live::Current(attempt)) if !attempt.is_held_up() => TaskState::Running,
            Some(_) => TaskState::Pending,
            None => self.job.replica_state(task, index, self.latest.map(|(_, record)| record)),
        }
    }

    pub fn describe(&self, dates: &Dates, now: Time) -> api::Replica {
        let (task, index) = self.position;
        let state = self.state();
        let (attempts, shown) = match (self.live, self.latest) {
            (Some(Live::Current(running)), _) => {
                let started_at = running.started.map(|started| dates.timestamp(started));
                let duration_seconds = running.started.map(|at| now.since(at).as_secs_f64());
                let why = view::cause(running.obstacle.as_deref().cloned().map(Cause::HeldUp));
                (
                    running.number(),
                    api::Attempt { why, started_at, duration_seconds, ..api::Attempt::default() },
                )
            }
            (_, Some((number, record))) => (number, view::attempt(dates, record)),
            (_, None) => {
                let cause = if self.job.is_replica_cancelled(task, index) {
                    Some(Cause::Cancelled)
                } else if let Some(cause) = self.job.why_replica_skipped(task, index) {
                    Some(cause)
                } else {
                    let (leftover, cause) = self.job.leftover(task);
                    if leftover == state { cause } else { None }
                };
                let why = view::cause(cause);
                (0, api::Attempt { why, ..api::Attempt::default() })
            }
        };
        replica(self.job.plan(), self.position, state, attempts, shown)
    }
}

/// Walks through a job's replicas. It gathers one row more than the limit, to know whether there is
/// a next page.
struct Lister<'a> {
    job: &'a Job,
    now: Time,
    dates: Dates,
    in_allocations: BTreeMap<Position, Live<'a>>,
    wanted: Option<api::TaskState>,
    indexes: Option<&'a Indexes>,
    limit: usize,
    next: Position,
    end: Position,
    /// The task of the last row.
    last_task: TaskIx,
    rows_of_last_task: u32,
    rows: Vec<api::Replica>,
}

impl Lister<'_> {
    fn flow(&self) -> ControlFlow<()> {
        stop_if(self.rows.len() > self.limit)
    }

    /// Adds the replicas before `stop`, none of which has an attempt that is over. Then moves on
    /// past any that cannot match, and breaks if the page is complete.
    fn fill_up_to(&mut self, stop: Position) -> ControlFlow<()> {
        self.flow()?;
        while self.next < self.end {
            let candidate = self.candidate(stop);
            if candidate > self.next {
                self.next = candidate;
            } else if self.next < stop {
                self.add(None)?;
            } else {
                return ControlFlow::Continue(());
            }
        }
        ControlFlow::Break(())
    }

    /// A position before which nothing is left to list. No attempt is stored before `stop`.
    fn candidate(&self, stop: Position) -> Position {
        use api::TaskState::{Cancelled, Failed, Pending, Running, Skipped, Succeeded};
        let (task, index) = self.next;
        let next_task = (TaskIx(task.0 + 1), 0);
        if index >= self.job.plan().replicas(task) {
            return next_task;
        }
        if let Some(indexes) = self.indexes
            && !indexes.contains(index)
        {
            return indexes
                .within(index..u32::MAX)
                .next()
                .map_or(next_task, |next| (task, next.start));
        }
        let Some(wanted) = self.wanted else { return self.next };
        let counts = self.job.task_counts(task);
        let is_leftover = || view::task_state(self.job.leftover(task).0) == wanted;
        let (count, needs_no_attempt) = match wanted {
            Pending => (counts.pending, is_leftover()),
            Running => (counts.running, false),
            Succeeded => (counts.succeeded, self.job.plan().task(task).sidecar),
            Failed => (counts.failed, false),
            Skipped => (counts.skipped, true),
            Cancelled => (counts.cancelled, true),
        };
        let in_allocation = self.in_allocations.range(self.next..next_task).next();
        let next_in_allocation = in_allocation.map_or(next_task, |(&position, _)| position);
        if self.matched_in(task) >= count {
            next_task
        } else if needs_no_attempt {
            self.next
        } else if wanted == Running {
            next_in_allocation
        } else {
            next_in_allocation.min(stop)
        }
    }

    fn matched_in(&self, task: TaskIx) -> u32 {
        if self.last_task == task { self.rows_of_last_task } else { 0 }
    }

    /// Adds the next replica if its state is wanted, with its `latest` finished attempt and that
    /// one's number.
    fn add(&mut self, latest: Option<(u32, &AttemptRecord)>) -> ControlFlow<()> {
        let position @ (task, _) = self.next;
        self.next.1 += 1;
        let live = self.in_allocations.get(&position).copied();
        let facts = Facts { job: self.job, position, live, latest };
        if self.wanted.is_some_and(|wanted| wanted != view::task_state(facts.state())) {
            return ControlFlow::Continue(());
        }
        self.rows_of_last_task = self.matched_in(task) + 1;
        self.last_task = task;
        self.rows.push(facts.describe(&self.dates, self.now));
        self.flow()
    }
}
