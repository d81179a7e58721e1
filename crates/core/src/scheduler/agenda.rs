//! What one pass leaves for the next, and what has happened in between.

use std::sync::Arc;

use ganger_spec::JobId;
use rustc_hash::FxHashSet;

use super::{Scheduler, ids::Tenant, request::Request, wait_queue::Ticket};
use crate::Time;

/// A ticket, with whose it is and what it requests.
#[derive(Debug, Clone)]
pub(super) struct Waiter {
    pub tenant: Tenant,
    pub ticket: Ticket,
    pub request: Arc<Request>,
}

/// What one pass leaves for the next.
#[derive(Debug, Default)]
pub(super) struct Agenda {
    scope: Scope,
    pub newcomers: Vec<Waiter>,
    /// The jobs that have given up a ticket since all waiters were last read.
    leavers: FxHashSet<JobId>,
    /// The waiters for which the last pass reserved room, on nodes or under a queue's ceiling.
    pub blocked: Vec<Waiter>,
    /// When a minimum run time ends that stood in the way of an eviction.
    evict_again_at: Option<Time>,
    /// Up to two of the jobs that wait for room which they could get.
    contenders: Vec<JobId>,
}

/// Whom the next pass must look at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    /// No room has appeared and nobody has left, so only those who have joined since can start.
    #[default]
    Newcomers,
    All,
    /// The last pass left work undone, so the next must not wait for any input.
    AllAtOnce,
}

impl Agenda {
    pub fn review_all(&mut self) {
        self.scope = self.scope.max(Scope::All);
    }

    pub fn add_newcomer(&mut self, waiter: Waiter) {
        self.newcomers.push(waiter);
    }

    pub fn add_leaver(&mut self, job: JobId) {
        self.leavers.insert(job);
        self.review_all();
    }

    pub fn has_left(&self, job: JobId) -> bool {
        self.leavers.contains(&job)
    }

    /// Whether a waiter that the last pass went past could be served now, room aside.
    pub fn calls_for_all(&self, now: Time) -> bool {
        self.scope != Scope::Newcomers || self.evict_again_at.is_some_and(|at| at <= now)
    }

    pub fn close(&mut self, has_work_left: bool) {
        self.scope = if has_work_left { Scope::AllAtOnce } else { Scope::Newcomers };
    }

    pub fn evict_again_by(&mut self, time: Option<Time>) {
        self.evict_again_at = self.evict_again_at.into_iter().chain(time).min();
    }

    pub fn has_enough_contenders(&self) -> bool {
        self.contenders.len() == 2
    }

    pub fn note_contender(&mut self, job: JobId) {
        if !self.has_enough_contenders() && !self.contenders.contains(&job) {
            self.contenders.push(job);
        }
    }
}

impl Scheduler {
    /// Has the next pass look at every waiter, after a user's change that may undo a reservation.
    pub fn reconsider(&mut self) {
        self.agenda.review_all();
    }

    /// When a pass is due even if nothing changes.
    pub fn next_pass(&self, now: Time) -> Option<Time> {
        if self.agenda.scope == Scope::AllAtOnce { Some(now) } else { self.agenda.evict_again_at }
    }

    /// Whether another job waits for room that it could get.
    pub fn has_rival(&self, job: JobId) -> bool {
        self.agenda.contenders.iter().any(|other| *other != job)
    }
}
