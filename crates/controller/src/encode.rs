//! Turns the core's changes into writes.

use ganger_core::{Change, JobRecord, JobState, Time};
use ganger_spec::Span;
use ganger_store::{MAX_VALUE_BYTES, Op, Read, StoreError};

use crate::{
    keys::{self, Key},
    listing::Listed,
    schema::{Stored, encode},
};

/// Even with a `ttl` of zero, the client that submitted a job gets the time to attach to it.
const SHORTEST_LIFE: Span = Span::secs(2);

#[derive(Debug, Default)]
pub struct Writes {
    /// Without effect until `published` is stored, so they may be spread over earlier batches.
    pub staged: Vec<Op>,
    pub published: Vec<Op>,
}

/// Splits a value of any size over numbered keys. The first short chunk is the last, so what an
/// earlier, longer value left behind does no harm.
fn chunks(key: Key, value: &impl Stored) -> Vec<Op> {
    let bytes = encode(value);
    let (full, rest) = bytes.split_at(bytes.len() - bytes.len() % MAX_VALUE_BYTES);
    let numbered = (0..).zip(full.chunks(MAX_VALUE_BYTES).chain([rest]));
    numbered
        .map(|(number, chunk)| Op::Put { key: key.clone().u32(number).0, value: chunk.to_vec() })
        .collect()
}

pub fn expiry(record: &JobRecord) -> Option<Time> {
    Some(record.expires()?.max(record.submitted + SHORTEST_LIFE))
}

/// The keys under which the job is found in its present state, other than its own.
pub fn indexes(record: &JobRecord) -> impl Iterator<Item = Key> {
    let mut indexes = vec![keys::named(&record.namespace, &record.name)];
    if record.run.ended.is_none() {
        indexes.push(keys::live());
    }
    indexes.extend(indexes_once_ended(record));
    indexes.extend(record.key.as_ref().map(|key| keys::requested(&record.owner, key)));
    indexes.extend(record.snapshot.as_ref().map(keys::uses_of));
    for (name, value) in &record.labels {
        indexes.extend([keys::labelled(name), keys::labelled(&format!("{name}={value}"))]);
    }
    indexes.into_iter().map(|index| index.u64(record.id.0))
}

/// The indexes that a job joins when it ends, in place of that of live jobs.
fn indexes_once_ended(record: &JobRecord) -> Vec<Key> {
    let (Some(expires), JobState::Final(verdict)) = (expiry(record), record.run.state()) else {
        return Vec::new();
    };
    vec![
        keys::expiring(expires),
        keys::ended_as(verdict, Listed::of(record)),
        keys::ended_in(&record.queue),
    ]
}

impl Writes {
    pub fn put(&mut self, key: Key, value: &impl Stored) {
        self.published.push(Op::Put { key: key.0, value: encode(value) });
    }

    pub fn mark(&mut self, key: Key) {
        self.published.push(Op::Put { key: key.0, value: Vec::new() });
    }

    pub fn delete(&mut self, key: Key) {
        self.published.push(Op::Delete { key: key.0 });
    }

    pub fn set(&mut self, key: Key, value: Option<&impl Stored>) {
        match value {
            Some(value) => self.put(key, value),
            None => self.delete(key),
        }
    }

    pub fn stage(&mut self, key: Key, value: &impl Stored) {
        self.staged.extend(chunks(key, value));
    }

    pub fn put_in_chunks(&mut self, key: Key, value: &impl Stored) {
        self.published.extend(chunks(key, value));
    }

    /// Deletes what is stored under a key, and what was about to be.
    pub fn delete_under(&mut self, store: &impl Read, prefix: Key) -> Result<(), StoreError> {
        self.published
            .retain(|op| !matches!(op, Op::Put { key, .. } if key.starts_with(&prefix.0)));
        let stored =
            crate::load::collect(store, prefix, |key, _| Ok(Op::Delete { key: key.to_vec() }))?;
        self.published.extend(stored);
        Ok(())
    }

    pub fn add(&mut self, change: &Change) {
        match change {
            Change::Submitted(id, plan) => self.stage(keys::submission(*id), &plan.submission),
            Change::Reopened(key, record, todo) => {
                self.stage(keys::todo(*key), todo);
                self.staged.push(Op::Put { key: keys::task(*key).0, value: encode(record) });
            }
            Change::Job(record) => {
                self.put(keys::job(record.id), record.as_ref());
                if record.run.ended.is_some() {
                    self.delete(keys::live().u64(record.id.0));
                }
                for index in indexes_once_ended(record) {
                    self.mark(index.u64(record.id.0));
                }
            }
            Change::Awaits { job, run, all } => self.stage(keys::awaited(*job, *run), all),
            Change::Heard { job, run, position, awaited } => {
                self.put(keys::heard(*job, *run).u32(*position), awaited);
            }
            Change::Task(key, record) => self.put(keys::task(*key), record),
            Change::Parked(key, index, parked) => {
                self.set(
                    keys::parked(key.job, key.run).u32(key.task.0).u32(*index),
                    parked.as_ref(),
                );
            }
            Change::Allocation(id, allocation) => {
                self.set(keys::allocation(*id), allocation.as_ref())
            }
            Change::Attempt { job, task, index, number, record } => {
                self.put(keys::attempts_of(*job, *task, *index).u32(*number), record);
            }
            Change::Event(event) => {
                self.put(keys::events(event.job).u64(event.seq), event);
                self.put(keys::feed().u64(event.seq), &event.job);
            }
            Change::Hold(id, hold) => self.put_in_chunks(keys::hold(*id), hold),
            Change::TeamMember(key, member, seat) => {
                self.put(keys::seats(key.job, key.run).u32(*member), seat)
            }
            Change::Checkpoint(id, member, saved) => {
                self.put(keys::checkpoint(*id, *member), saved)
            }
            Change::Dates(dates) => self.put(keys::dates(), dates),
            Change::Freeze(freeze) => self.set(keys::freeze(), freeze.as_ref()),
            Change::Queue(name, spec) => self.set(keys::queue(name), spec.as_ref()),
            Change::Node(name, cordon) => {
                self.set(keys::node(name), cordon.map(|cordon| (name.clone(), cordon)).as_ref())
            }
            Change::DurationEstimate(key, learned) => {
                self.set(keys::learned().u64(*key), learned.as_ref())
            }
            Change::UserUsage(key, bill) => {
                self.put(keys::bill(&key.0, &key.1), &(key.clone(), *bill))
            }
            Change::Counters(counters) => self.put(keys::counters(), counters),
        }
    }
}
