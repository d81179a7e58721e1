//! Tells an engine that can add nodes which work waits for nothing else.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map::Entry},
};

use ganger_spec::{JobId, Span, TaskIx};

use super::hold::Party;
use crate::{
    Amounts, Core, Effect, Job, ReleaseState, Time, Unplaced,
    scheduler::{Headroom, Purpose, Request, Ticket},
};

/// How long after a change the list is made again. Shorter waits are not worth a node.
const DELAY: Span = Span::secs(1);
/// Nothing is added to a list that has this many replicas. Once it has half as many, a task adds only
/// one, so that a few large jobs which no node will ever fit hide no others.
const MOST_REPLICAS: u32 = 200;
/// The most replicas of one task, unless they must start together.
const MOST_OF_A_TASK: u32 = 50;
/// A gang is listed whole up to this many replicas of each task, since nodes for a part of it would
/// start nothing.
const MOST_OF_A_GANG: u32 = 1000;
/// The most that a gang counts for among [`MOST_REPLICAS`].
const WEIGHT_OF_A_GANG: u32 = 25;

/// What the engine has been asked to find nodes for. None of it is stored: after a crash the engine
/// is told the whole list again.
#[derive(Debug, Default)]
pub(crate) struct NodeRequests {
    engine_can_add_nodes: bool,
    due: Option<Time>,
    /// `None` until this core has sent a list.
    sent: Option<Listed>,
}

/// How many replicas of each task, and what each of them reserves.
type Listed = BTreeMap<(JobId, TaskIx), (u32, Amounts)>;

impl NodeRequests {
    pub fn enable(&mut self) {
        self.engine_can_add_nodes = true;
    }

    pub fn due(&self) -> Option<Time> {
        self.due
    }

    /// Takes note that the engine is told to remove all that it has for the job.
    pub fn forget(&mut self, job: JobId) {
        if let Some(sent) = &mut self.sent {
            sent.retain(|(other, _), _| *other != job);
        }
    }
}

/// A list that is being made, within the queues' ceilings and its own bounds.
struct Listing<'a> {
    headroom: Headroom<'a>,
    listed: Listed,
    replicas: u32,
}

fn size_of_one(job: &Job, task: TaskIx) -> &Amounts {
    &job.booking.alone()[job.plan.shape(task).0]
}

impl Listing<'_> {
    /// Adds the whole party or nothing, and returns whether it did.
    fn add(&mut self, job: &Job, party: &Party, charge: &Amounts) -> bool {
        if self.replicas >= MOST_REPLICAS || !self.headroom.take(job.record.id, charge) {
            return false;
        }
        self.replicas += party.iter().map(|(_, count)| count).sum::<u32>().min(WEIGHT_OF_A_GANG);
        for &(task, count) in party {
            let count = count.min(MOST_OF_A_GANG);
            match self.listed.entry((job.record.id, task)) {
                Entry::Occupied(mut listed) => listed.get_mut().0 += count,
                Entry::Vacant(free) => drop(free.insert((count, size_of_one(job, task).clone()))),
            }
        }
        true
    }

    /// Adds those of the task's replicas that could start one by one. Returns whether none was
    /// turned away.
    fn add_replicas(&mut self, job: &Job, task: TaskIx) -> bool {
        let state = &job.tasks[task.at()];
        let allowed = job.parallelism(task).unwrap_or(u32::MAX);
        let count = state.startable().min(allowed.saturating_sub(state.presence.allocations));
        let most = if self.replicas < MOST_REPLICAS / 2 { MOST_OF_A_TASK } else { 1 };
        (0..count.min(most)).all(|_| self.add(job, &[(task, 1)], size_of_one(job, task)))
    }

    fn add_gang(&mut self, job: &Job, members: &[TaskIx]) -> bool {
        let party = job.quorums(members);
        let mut charge = Amounts::default();
        for &(task, count) in &party {
            charge.add(&size_of_one(job, task).times(count));
        }
        self.add(job, &party, &charge)
    }

    fn add_waiter(&mut self, job: &Job, ticket: Ticket, request: &Request) -> bool {
        match (ticket.purpose, job.plan.gang(ticket.task)) {
            (Purpose::Hold, _) => {
                let helpers = job.stages().next().unwrap_or_default();
                let worker = job.workers().into_iter().next().unwrap_or_default();
                self.add(job, &[helpers, worker].concat(), &request.charge())
            }
            (Purpose::Gang, Some(members)) => self.add_gang(job, members),
            _ => self.add_replicas(job, ticket.task),
        }
    }

    /// Adds what an orchestrator has found no node for. The job has no ticket while it pauses.
    fn add_turned_down(&mut self, job: &Job) {
        let run = &job.record.run;
        let Some(task) = run.start_backoff.as_ref().and_then(|backoff| backoff.task) else {
            return;
        };
        let is_wanted = !run.suspended
            && !job.lacks_turn
            && !job.is_over_for(job.plan.role(task))
            && !job.tasks[task.at()].is_closed();
        let is_absent = |task: &TaskIx| job.tasks[task.at()].presence.allocations == 0;
        if is_wanted {
            match job.plan.gang(task) {
                Some(members) if members.iter().all(is_absent) => self.add_gang(job, members),
                _ => self.add_replicas(job, task),
            };
        }
    }
}

impl Core {
    /// Every step leads to a new list within [`DELAY`], but for the step that makes one.
    pub(crate) fn ask_for_nodes(&mut self) {
        let requests = &mut self.node_requests;
        if !requests.engine_can_add_nodes {
            return;
        }
        let due = *requests.due.get_or_insert(self.now + DELAY);
        // While a pass has work left, those who wait may well fit.
        if due > self.now || self.scheduler.next_pass(self.now) == Some(self.now) {
            return;
        }
        requests.due = None;
        let listed = self.list_unplaced();
        if self.node_requests.sent.as_ref() == Some(&listed) {
            return;
        }
        let mut unplaced = Vec::new();
        for (&(id, task), (count, amounts)) in &listed {
            // The job must not end before the engine has removed what it makes for this.
            if self.jobs[&id].record.run.release.is_none() {
                self.job_mut(id).record.run.release = Some(ReleaseState::Held);
            }
            let like = self.supposed_start(&self.jobs[&id], task, amounts);
            unplaced.push(Unplaced { like, count: *count });
        }
        self.settle();
        self.node_requests.sent = Some(listed);
        self.output.effects.push(Effect::AskForNodes(unplaced));
    }

    /// After a pass, a waiter whom its queue admits lacks only room.
    fn list_unplaced(&self) -> Listed {
        let headroom = self.scheduler.headroom();
        let mut listing = Listing { headroom, listed: Listed::new(), replicas: 0 };
        // Jobs that are turned down again and again must leave the others a part of the list.
        // Each comes first after its own try.
        let mut turned_down = Vec::from_iter(self.turned_down.iter().map(|id| &*self.jobs[id]));
        turned_down.sort_by_key(|job| {
            Reverse(job.record.run.start_backoff.as_ref().map(|backoff| backoff.paused_until))
        });
        for job in turned_down {
            if listing.replicas >= MOST_REPLICAS / 2 {
                break;
            }
            listing.add_turned_down(job);
        }
        self.scheduler.offer_waiters(|ticket, request| {
            listing.add_waiter(&self.jobs[&ticket.job], ticket, request)
        });
        listing.listed
    }
}
