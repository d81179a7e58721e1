//! Counting what each attempt has used: towards its task, and towards its user's history.

use std::collections::BTreeMap;

use ganger_spec::{Name, Span};
use rustc_hash::FxHashMap;

use crate::{
    Allocation, AllocationId, AttemptId, Change, Core, Ending, Place, Time, UsageKey, UsageRecord,
};

const HOUR: u64 = Span::secs(3600).as_micros();
/// The most records for one user's attempts in a queue that start in one hour and end in one hour.
const RECORDS_PER_GROUP: u32 = 16;

/// Makes the [`UsageRecord`]s.
///
/// An attempt usually gets a record of its own, so that any period's usage is exact. But a million
/// short ones must not leave a million records. So once a group has had its share, its further
/// attempts are added to its last record, which blurs their times by less than an hour.
///
/// A record is never read back. After a restart, each group simply begins anew.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// The end of the hour in which the attempts of `groups` ended.
    hour_end: Time,
    /// By queue, user, and the hour in which the attempts started.
    groups: FxHashMap<(Name, Name, u64), Group>,
    unsaved: BTreeMap<UsageKey, UsageRecord>,
}

#[derive(Debug)]
struct Group {
    records: u32,
    last_key: UsageKey,
    last: UsageRecord,
}

impl Ledger {
    fn add(&mut self, attempt: AttemptId, record: UsageRecord, now: Time) {
        let hour_end = Time((now.0 / HOUR + 1) * HOUR);
        if self.hour_end != hour_end {
            self.hour_end = hour_end;
            self.groups.clear();
        }
        let name = (record.queue.clone(), record.user.clone(), record.from.0 / HOUR);
        let key = UsageKey { hour_end, first_attempt: attempt };
        let group = match self.groups.remove(&name) {
            None => Group { records: 1, last_key: key, last: record },
            Some(Group { records, .. }) if records < RECORDS_PER_GROUP => {
                Group { records: records + 1, last_key: key, last: record }
            }
            Some(mut full) => {
                full.last.merge(&record);
                full
            }
        };
        self.unsaved.insert(group.last_key, group.last.clone());
        self.groups.insert(name, group);
    }

    pub fn save(&mut self, changes: &mut Vec<Change>) {
        while let Some((key, record)) = self.unsaved.pop_first() {
            changes.push(Change::UsageRecord(key, record));
        }
    }
}

impl Core {
    /// Counts an attempt that is over, while it is still in its allocation. Returns where it ran.
    pub(super) fn count_usage(
        &mut self,
        id: AllocationId,
        attempt: AttemptId,
        ending: &Ending,
    ) -> Place {
        let took = ending.ended.since(ending.started);
        self.scheduler.record_usage(id, took, self.now);

        let allocation = &*self.allocations[&id];
        let job = &self.jobs[&allocation.job].record;
        self.ledger.add(attempt, UsageRecord::new(job, allocation, ending.started, took), self.now);

        let place = self.place_of(allocation);
        let reserved = allocation.spot.amounts.clone();
        let Allocation { job, task, .. } = *allocation;
        let sampled = self.gpu_usage.remove(&attempt);
        let usage = self.job_mut(job).task_record_mut(task).usage.get_or_insert_default();
        usage.add(&reserved, place.clone(), ending);
        if let Some(sampled) = sampled {
            usage.add_gpu_samples(sampled);
        }
        place
    }
}
