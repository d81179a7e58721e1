//! Who has room, where, and until when. It is worked out when someone asks.

use ganger_spec::{JobId, Name, TaskIx};

use crate::{Allocation, Amounts, Cause, Core, Dimension, Job, Place, Places, Time};

/// How many of a job's tickets are looked at to find what it waits for.
const TICKETS_EXPLAINED: usize = 8;

/// The room that one job has now.
#[derive(Debug, Clone, PartialEq)]
pub struct Holding {
    pub amounts: Amounts,
    pub places: Places,
    /// When its attempts should all have ended, if each has a past or a limit to go by.
    pub expected_end: Option<Time>,
    /// When they will all have been stopped, if each has a limit.
    pub latest_end: Option<Time>,
}

/// Those who are in a waiting job's way.
#[derive(Debug, Default)]
pub struct Holders<'a> {
    /// The job that it waits its turn behind.
    pub ahead: Option<&'a Job>,
    /// The jobs that have what it, or the one ahead, is short of. Those that should end first come
    /// first.
    pub jobs: Vec<(&'a Job, Holding)>,
}

/// A resource that is short: on the nodes, under a queue's ceiling, or under that for one user.
struct Contention {
    dimension: Dimension,
    queue: Option<Name>,
    user: Option<Name>,
}

impl Allocation {
    pub fn amounts(&self) -> &Amounts {
        &self.spot.amounts
    }
}

impl Core {
    pub fn place_of(&self, allocation: &Allocation) -> Place {
        let node = allocation.spot.node.clone();
        let is_shared = self.cluster().is_shared(&node);
        let gpus = if is_shared { Vec::new() } else { self.cluster().device_ids(&allocation.spot) };
        Place { node, gpus }
    }

    /// Whether an orchestrator has the last word on where attempts run.
    pub fn has_shared_nodes(&self) -> bool {
        self.cluster().has_shared_nodes()
    }

    /// The jobs that have any room, oldest first. This visits no job that only waits.
    pub fn jobs_with_room(&self) -> impl Iterator<Item = &Job> {
        let mut ids = self.holders.clone();
        for allocation in self.allocations.values() {
            if allocation.live().next().is_some() {
                ids.insert(allocation.job);
            }
        }
        ids.into_iter().filter_map(|id| self.job(id))
    }

    pub fn holding(&self, job: &Job, now: Time) -> Holding {
        let mut amounts = Amounts::default();
        if let Some(spare) = &job.booking.spare {
            amounts.add(&spare.prepaid_for_workers);
        }
        let mut places = Places::default();
        let mut expected_ends = Vec::new();
        let mut latest_ends = Vec::new();
        for allocation in self.allocations_of(job) {
            let Some(work) = allocation.occupancy().work else { continue };
            amounts.add(&allocation.spot.amounts.without_devices());
            places.add(self.place_of(allocation));
            let times_out = allocation.timeout.map(|timeout| work.since + timeout);
            let latest = work.killed_at.or(times_out.into_iter().chain(job.stage_deadline()).min());
            // Earlier runs say nothing of an attempt that has already outlasted them.
            let usual = work.typical.map(|typical| work.since + typical).filter(|end| *end > now);
            expected_ends.push(usual.into_iter().chain(latest).min());
            latest_ends.push(latest);
        }
        Holding {
            amounts,
            places,
            expected_end: last(expected_ends),
            latest_end: last(latest_ends),
        }
    }

    /// Who is in the job's way. There is nobody unless it waits for room or for its turn.
    pub fn holders_for(&self, job: &Job, now: Time) -> Holders<'_> {
        let mut contentions = Vec::new();
        let ahead = self.find_contentions(job, &mut contentions).and_then(|id| self.job(id));
        if let Some(ahead) = ahead {
            self.find_contentions(ahead, &mut contentions);
        }
        let mut jobs = Vec::new();
        if contentions.is_empty() {
            return Holders { ahead, jobs };
        }
        for other in self.jobs_with_room() {
            let holding = self.holding(other, now);
            if contentions.iter().any(|contention| self.takes_part(other, &holding, contention)) {
                jobs.push((other, holding));
            }
        }
        jobs.sort_by_key(|(_, holding)| holding.expected_end.unwrap_or(Time(u64::MAX)));
        Holders { ahead, jobs }
    }

    /// Adds what the job is short of to `found`. Returns the job that it waits its turn behind.
    fn find_contentions(&self, job: &Job, found: &mut Vec<Contention>) -> Option<JobId> {
        let mut ahead = None;
        for waiting in self.scheduler.waiting(job.record.id).iter().take(TICKETS_EXPLAINED) {
            let (dimension, queue, user) = match self.scheduler.why(waiting, || None) {
                Cause::AwaitsRoom { shortage, .. } => (shortage.dimension, None, None),
                Cause::AwaitsPlacement => {
                    let (capacity, _) = self.resources();
                    (waiting.request.total.scarcest(&capacity).clone(), None, None)
                }
                Cause::AwaitsCeiling { queue, shortage } => (shortage.dimension, Some(queue), None),
                Cause::AwaitsUserCeiling { queue, shortage } => {
                    (shortage.dimension, Some(queue), Some(job.record.owner.clone()))
                }
                Cause::AwaitsTurn(Some(other)) if other != job.record.id => {
                    ahead.get_or_insert(other);
                    continue;
                }
                _ => continue,
            };
            found.push(Contention { dimension, queue, user });
        }
        ahead
    }

    fn takes_part(&self, job: &Job, holding: &Holding, contention: &Contention) -> bool {
        let Contention { dimension, queue, user } = contention;
        let is_within =
            |name: &Name| self.lineage(&job.record.queue, &[]).any(|queue| queue.name == *name);
        holding.amounts.get(dimension) > 0
            && queue.as_ref().is_none_or(is_within)
            && user.as_ref().is_none_or(|user| *user == job.record.owner)
    }
}

impl Job {
    /// What the task's next replica would reserve. Only a live job knows its queue's defaults.
    pub fn request_of(&self, task: TaskIx) -> Amounts {
        let shape = self.plan.shape(task).0;
        if let Some(sized) = self.booking.alone().get(shape) {
            return sized.clone();
        }
        let demand = &self.plan.demands()[shape];
        let mut amounts = demand.amounts.clone();
        if let Some(cpu) = demand.default_cpu {
            amounts.set(&Dimension::Cpu, cpu.0);
        }
        amounts
    }
}

/// The last of some times, if all are known.
fn last(times: Vec<Option<Time>>) -> Option<Time> {
    times.into_iter().collect::<Option<Vec<_>>>()?.into_iter().max()
}
