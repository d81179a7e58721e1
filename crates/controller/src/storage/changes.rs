//! Turns the core's changes into writes.

use ganger_core::{Change, Origin};
use ganger_store::Op;

use super::{Writes, indexes};
use crate::{keys, schema::encode};

impl Writes {
    /// Stores a change under its keys.
    pub fn add(&mut self, change: &Change) {
        match change {
            Change::Submitted(id, plan) => self.stage(keys::submission(*id), &*plan.submission),
            Change::Resized(id, plan) | Change::Amended(id, plan) => {
                self.put_in_chunks(keys::submission(*id), &*plan.submission)
            }
            Change::Reopened(key, record, pending) => {
                self.stage(keys::pending_replicas(*key), pending);
                self.staged.push(Op::Put { key: keys::task(*key).0, value: encode(record) });
            }
            Change::Carried(key, marks) => self.stage(keys::carried_marks(*key), marks),
            Change::Marked(key, start, range) => {
                self.set(keys::marks(*key).u32(*start), range.as_ref())
            }
            Change::Items { job, task, index, items } => {
                self.stage(keys::items(*job, *task, *index), items);
                self.mark(keys::item_writers(*job).u32(task.0).u32(*index));
            }
            Change::Pending(key, pending) => {
                self.put_in_chunks(keys::pending_replicas(*key), pending)
            }
            Change::Job(record) => {
                self.put(keys::job(record.id), record.as_ref());
                if record.run.ended.is_some() {
                    self.delete(keys::live().u64(record.id.0));
                }
                // The core submits a notification by itself, so no request has indexed it.
                if record.origin.is_some_and(Origin::is_notification) {
                    for entry in indexes::of(record) {
                        self.mark(entry);
                    }
                }
                for index in indexes::joined_at_end(record) {
                    self.mark(index.u64(record.id.0));
                }
            }
            Change::Awaits { job, run, all } => self.stage(keys::awaited(*job, *run), all),
            Change::AwaitsInstead { job, run, all, replaced } => {
                self.put_in_chunks(keys::awaited(*job, *run), all);
                for position in 0..*replaced {
                    self.delete(keys::awaited_updates(*job, *run).u32(position));
                }
            }
            Change::Heard { job, run, position, awaited } => {
                self.put(keys::awaited_updates(*job, *run).u32(*position), awaited);
            }
            Change::Task(key, record) => self.put(keys::task(*key), record),
            Change::Parked(key, index, parked) => {
                self.set(
                    keys::parked(key.job, key.run).u32(key.task.0).u32(*index),
                    parked.as_ref(),
                );
            }
            Change::Allocation(id, allocation) => {
                self.set(keys::allocation(*id), allocation.as_deref())
            }
            Change::Attempt { job, task, index, number, record } => {
                self.put(keys::attempts_of(*job, *task, *index).u32(*number), record);
            }
            Change::Event(event) => {
                self.put(keys::events(event.job).u64(event.seq), event);
                self.put(keys::event_feed().u64(event.seq), &event.job);
            }
            Change::Hold(id, hold) => self.put_in_chunks(keys::hold(*id), hold),
            Change::TeamMember(key, member, state) => {
                self.put(keys::team_members(key.job, key.run).u32(*member), state)
            }
            Change::Checkpoint(id, member, saved) => {
                self.put(keys::checkpoint(*id, *member), saved)
            }
            Change::Dates(dates) => self.put(keys::dates(), dates),
            Change::Freeze(freeze) => self.set(keys::freeze(), freeze.as_ref()),
            Change::Queue(name, spec) => self.set(keys::queue(name), spec.as_deref()),
            Change::Node(name, cordon) => {
                self.set(keys::node(name), cordon.map(|cordon| (name.clone(), cordon)).as_ref())
            }
            Change::DurationEstimate(key, estimate) => {
                self.set(keys::duration_estimates().u64(*key), estimate.as_ref())
            }
            Change::UserUsage(key @ (queue, user), usage) => {
                self.put(keys::usage(queue, user), &(key.clone(), *usage));
            }
            Change::UsageRecord(key, record) => self.put(keys::usage_record(*key), record),
            Change::Counters(counters) => self.put(keys::counters(), counters),
        }
    }
}
