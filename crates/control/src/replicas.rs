//! Lists replicas by merging their stored attempts with the ranges that have none.

use std::{collections::BTreeMap, ops::ControlFlow};

use ganger_api::{self as api, Error, ReplicasQuery};
use ganger_core::{
    Attempt, AttemptRecord, Cause, Core, FailedReplica, Job, JobRecord, Plan, Snapshot, TaskState,
    Time,
};
use ganger_spec::TaskIx;
use ganger_store::Read;

use crate::{find_part, history, load, unavailable, view};

type Position = (TaskIx, u32);

pub fn failure(plan: &Plan, failed: &FailedReplica, record: &AttemptRecord) -> api::Failure {
    let position = (failed.task, failed.index);
    let replica = replica(plan, position, TaskState::Failed, failed.attempt, view::attempt(record));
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
        item: plan.task(task).item_label(index),
        state: view::task_state(state),
        attempts,
        latest,
    }
}

pub fn page(
    store: &impl Read,
    now: Time,
    record: JobRecord,
    query: &ReplicasQuery,
) -> Result<api::ReplicaPage, Error> {
    let id = record.id;
    let mut slots = load::slots(store).map_err(unavailable)?;
    slots.retain(|slot| slot.job == id);
    // A core of this one job derives its tasks' states just as the real one does.
    let jobs = vec![load::job(store, record).map_err(unavailable)?];
    let core = Core::restore(now, Snapshot { jobs, slots, ..Snapshot::default() });
    let job = core.job(id).expect("the job that was restored");

    let (start, end) = match find_part(job.plan(), query.task.as_ref(), query.index)? {
        None => ((TaskIx(0), 0), (TaskIx(job.plan().spec().tasks.len() as u32), 0)),
        Some(part) => match part.index {
            None => ((part.task, 0), (TaskIx(part.task.0 + 1), 0)),
            Some(index) => ((part.task, index), (part.task, index + 1)),
        },
    };
    let start = query.from.as_deref().map_or(Ok(start), parse_position)?.max(start);
    let mut in_slots = BTreeMap::new();
    for slot in core.slots_of(job) {
        for (place, attempt) in slot.live().enumerate() {
            in_slots.insert((slot.task, attempt.index), (place == 0).then_some(attempt));
        }
    }
    let limit = history::page_size(query.limit);
    let mut lister =
        Lister { job, now, in_slots, wanted: query.state, limit, next: start, rows: Vec::new() };
    let visited = load::visit_latest(store, id, start, |latest| {
        let position = (latest.task, latest.index);
        lister.fill_up_to(position.min(end))?;
        if position >= end {
            return ControlFlow::Break(());
        }
        lister.add(Some((latest.number, &latest.record)))
    });
    visited.map_err(unavailable)?;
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

/// Gathers one row more than the limit, to know whether a next page exists.
struct Lister<'a> {
    job: &'a Job,
    now: Time,
    /// `None` for an attempt that is committed ahead of its turn.
    in_slots: BTreeMap<Position, Option<&'a Attempt>>,
    wanted: Option<api::TaskState>,
    limit: usize,
    next: Position,
    rows: Vec<api::Replica>,
}

impl Lister<'_> {
    fn flow(&self) -> ControlFlow<()> {
        if self.rows.len() > self.limit {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// Adds the replicas before `end`, none of which has an attempt that is over.
    fn fill_up_to(&mut self, end: Position) -> ControlFlow<()> {
        self.flow()?;
        while self.next < end {
            let (task, index) = self.next;
            if index < self.job.task_record(task).replicas {
                self.add(None)?;
            } else {
                self.next = (TaskIx(task.0 + 1), 0);
            }
        }
        ControlFlow::Continue(())
    }

    fn add(&mut self, latest: Option<(u32, &AttemptRecord)>) -> ControlFlow<()> {
        let position @ (task, index) = self.next;
        self.next.1 += 1;
        let in_slot = self.in_slots.get(&position).copied();
        let state = match in_slot {
            Some(Some(_)) => TaskState::Running,
            Some(None) => TaskState::Pending,
            None => self.job.replica_state(task, index, latest.map(|(_, record)| record)),
        };
        if self.wanted.is_some_and(|wanted| wanted != view::task_state(state)) {
            return ControlFlow::Continue(());
        }
        let (attempts, shown) = match (in_slot.flatten(), latest) {
            (Some(running), _) => {
                let started_at = running.started.map(view::timestamp);
                let duration_seconds = running.started.map(|at| self.now.since(at).as_secs_f64());
                (running.number(), api::Attempt { started_at, duration_seconds, ..<_>::default() })
            }
            (None, Some((number, record))) => (number, view::attempt(record)),
            (None, None) => {
                let why = view::cause(match self.job.leftover(task) {
                    _ if self.job.is_replica_cancelled(task, index) => Some(Cause::Cancelled),
                    (leftover, cause) => cause.filter(|_| leftover == state),
                });
                (0, api::Attempt { why, ..<_>::default() })
            }
        };
        self.rows.push(replica(self.job.plan(), position, state, attempts, shown));
        self.flow()
    }
}
