//! Judges each start against the manual's rules. It calls none of the core's logic.

use std::collections::BTreeSet;

use ganger_core::{AttemptId, Time};
use ganger_spec::JobId;

use super::{
    line::{MARGIN, Waiter, waiters},
    model::{Job, Model, NodeIx, Size},
};
use crate::{
    Tally,
    failure::{Check, require},
};

const MOST_RESERVATIONS: usize = 8;
/// With more waiters than this, the core need not find every one that is short enough to backfill.
const BACKFILL_DEPTH: usize = 100;

/// A start that the core has ordered.
pub struct Placed {
    pub attempt: AttemptId,
    pub job: JobId,
    pub node: NodeIx,
}

/// A slow judge of the scheduler's choices, which ranks every waiter again before every start.
///
/// It does not choose nodes, so it follows the core's starts one by one, and requires that:
///
/// - No job starts while one that is ahead of it could.
/// - No start delays the first job in order that does not fit.
/// - Once the core is idle, no job could start.
///
/// A job *could start* if it fits wherever the jobs ahead of it may have their reservations.
#[derive(Default)]
pub struct Reference {
    pub model: Model,
    pub tally: Tally,
    /// Jobs whose turn may have come, since an attempt last ended, while they did not fit. They may
    /// keep their reservations although later starts have changed the order.
    passed_over: BTreeSet<JobId>,
}

/// Room on one node that is kept for a job.
struct Reservation {
    job: JobId,
    node: NodeIx,
    /// When the job will fit; `None` if that needs the end of an attempt without a timeout.
    start: Option<Time>,
    /// What the job will then leave for others.
    spare: Size,
}

impl Reference {
    pub fn end(&mut self, attempt: AttemptId) {
        self.model.end(attempt);
        self.passed_over.clear();
    }

    /// Checks the starts of one step, in the order in which they were decided.
    pub fn check_starts(&mut self, mut starts: &[Placed]) -> Check {
        let mut reservation = None;
        let mut may_have_reserved = false;
        while let Some(first) = starts.first() {
            let id = first.job;
            let waiters = waiters(&self.model);
            let Some(chosen) = waiters.iter().find(|waiter| waiter.id == id) else {
                return Err(format!("job {id} started, and had nothing that could"));
            };
            for other in waiters.iter().filter(|other| other.fits) {
                if let Some(rule) = other.ahead_by(chosen) {
                    require!(
                        !self.could_start(other, &waiters),
                        "job {id} started before job {}, which is ahead by its {}",
                        other.id,
                        rule.name()
                    );
                } else if let Some(rule) = chosen.ahead_by(other) {
                    self.tally.count("went first by", rule.name());
                }
            }
            // A reservation's node is chosen once in a step, by the room that was free then.
            if !may_have_reserved && blocked_before(chosen, &waiters).next().is_some() {
                may_have_reserved = true;
                reservation = self.reservation_before(chosen, &waiters);
            }
            self.passed_over.extend(blocked_before(chosen, &waiters).map(|waiter| waiter.id));

            let Some((together, rest)) = starts.split_at_checked(chosen.job.at_once() as usize)
            else {
                return Err(format!("the gang of job {id} started in part"));
            };
            for Placed { attempt, job, node } in together {
                require!(*job == id, "the gang of job {id} started in part");
                let job = &self.model.jobs[&id];
                require!(
                    job.can_use(&self.model.nodes[*node])
                        && self.model.free()[*node].holds(job.each) > 0,
                    "job {id} does not fit n{node}"
                );
                if let Some(reservation) = reservation.as_mut().filter(|kept| kept.node == *node) {
                    self.tally.count("backfilled", reservation.admit(id, &self.model)?);
                }
                self.model.start(*attempt, id, *node);
            }
            starts = rest;
        }
        Ok(())
    }

    /// Checks what the core has left waiting, now that it has nothing more to do.
    pub fn check_idle(&mut self) -> Check {
        let waiters = waiters(&self.model);
        let mut passed_over = BTreeSet::new();
        for waiter in waiters.iter().filter(|waiter| waiter.fits) {
            require!(!self.could_start(waiter, &waiters), "job {} fits, and waits", waiter.id);
            self.tally.count("left waiting", "behind a reservation");
            passed_over.extend(blocked_before(waiter, &waiters).map(|waiter| waiter.id));
        }
        self.passed_over.extend(passed_over);
        Ok(())
    }

    /// Whether a waiter that fits would delay nobody, wherever the reservations are.
    fn could_start(&self, waiter: &Waiter, waiters: &[Waiter]) -> bool {
        let earlier = waiters.iter().filter(|other| self.passed_over.contains(&other.id));
        let mut holders: Vec<_> = earlier.chain(blocked_before(waiter, waiters)).collect();
        holders.retain(|holder| holder.id != waiter.id);
        holders.sort_by_key(|holder| (std::cmp::Reverse(holder.job.at_once()), holder.id));
        holders.dedup_by_key(|holder| holder.id);

        // At worst, each replica that is reserved for takes a whole node, and the best one.
        let reserved: u64 =
            holders.iter().take(MOST_RESERVATIONS).map(|holder| holder.job.at_once()).sum();
        let mut open = 0;
        let mut contested = Vec::new();
        for (node, room) in self.model.nodes.iter().zip(&waiter.room) {
            if *room > 0 && holders.iter().any(|holder| holder.job.can_use(node)) {
                contested.push(*room);
            } else {
                open += room;
            }
        }
        contested.sort_unstable();
        open += contested.iter().rev().skip(reserved as usize).sum::<u64>();
        open >= waiter.job.at_once()
            || (waiters.len() <= BACKFILL_DEPTH && self.would_end_first(waiter.job))
    }

    /// Whether the job's timeout would pass before that of any running attempt, and so before any
    /// reservation begins.
    fn would_end_first(&self, job: &Job) -> bool {
        let Some(timeout) = job.timeout else { return false };
        let mut deadlines = self.model.running.values().map(|attempt| self.model.deadline(attempt));
        deadlines.all(|deadline| deadline.is_some_and(|at| self.model.now + timeout <= at))
    }

    /// The first reservation, if it is certain whose it is and on which node.
    fn reservation_before(&self, chosen: &Waiter, waiters: &[Waiter]) -> Option<Reservation> {
        let blocked = || waiters.iter().filter(|waiter| !waiter.fits);
        let first = blocked()
            .find(|one| blocked().all(|other| other.id == one.id || one.is_ahead_of(other)))?;
        if !first.is_ahead_of(chosen) || self.passed_over.iter().any(|id| *id != first.id) {
            return None;
        }
        let node = self.closest_node(first.job)?;
        let needed = first.job.each.times(first.job.at_once());
        let model = &self.model;
        let here = || model.running.values().filter(|attempt| attempt.node == node);
        let room_at = |time: Time| {
            let left = here().filter(|attempt| model.deadline(attempt).is_none_or(|at| at > time));
            model.nodes[node].size.minus(left.map(|attempt| model.jobs[&attempt.job].each).sum())
        };
        let deadlines = here().filter_map(|attempt| model.deadline(attempt));
        let start = deadlines.filter(|at| room_at(*at).holds(needed) > 0).min();
        let spare = start.map_or(model.nodes[node].size, room_at).minus(needed);
        Some(Reservation { job: first.id, node, start, spare })
    }

    /// The only node that the job can use, or else the one with the most free of what the job needs
    /// most. `None` for a tie, and for a gang that has a choice.
    fn closest_node(&self, job: &Job) -> Option<NodeIx> {
        let nodes = &self.model.nodes;
        let usable: Vec<_> = (0..nodes.len()).filter(|node| job.can_use(&nodes[*node])).collect();
        if let [only] = usable[..] {
            return Some(only);
        }
        if job.at_once() > 1 {
            return None;
        }
        let fractions = job.each.fractions(self.model.total());
        let scarcest = (0..3).find(|one| {
            (0..3).all(|other| other == *one || fractions[other] + MARGIN < fractions[*one])
        })?;
        let free: Vec<_> = self.model.free().iter().map(|free| free.0[scarcest]).collect();
        let is_emptiest =
            |one: &NodeIx| usable.iter().all(|other| other == one || free[*other] < free[*one]);
        usable.iter().copied().find(is_emptiest)
    }
}

impl Reservation {
    /// Lets one replica of a later job onto the node, and says on what ground.
    fn admit(&mut self, id: JobId, model: &Model) -> Check<&'static str> {
        let job = &model.jobs[&id];
        let length = model.least_assumed(id);
        if length.zip(self.start).is_some_and(|(length, start)| model.now + length <= start) {
            return Ok("ending in time");
        }
        require!(
            self.spare.holds(job.each) > 0,
            "job {id} delays job {}, for which n{} is reserved",
            self.job,
            self.node
        );
        self.spare = self.spare.minus(job.each);
        Ok("in spare room")
    }
}

/// The waiters that do not fit, and whose turn may come before this one's.
fn blocked_before<'a>(
    waiter: &'a Waiter,
    waiters: &'a [Waiter],
) -> impl Iterator<Item = &'a Waiter<'a>> {
    waiters.iter().filter(|other| !other.fits && !waiter.is_ahead_of(other))
}
