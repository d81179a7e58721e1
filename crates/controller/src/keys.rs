//! Where each record is stored. This layout and the JSON of the records are the store's
//! [schema](crate::schema).
//!
//! A key starts with one letter for its table. Numbers are big-endian, so keys sort as their
//! numbers do. Many functions here give a prefix, and say what follows it in a whole key.

use ganger_core::{AllocationId, JobRecord, TaskKey, Time, Verdict};
use ganger_spec::{Digest, JobId, Name, SnapshotId, TaskIx};

/// A key, or a prefix that is still being built.
#[derive(Debug, Clone)]
pub struct Key(pub Vec<u8>);

impl Key {
    fn tag(mut self, tag: u8) -> Self {
        self.0.push(tag);
        self
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    fn text(mut self, text: &str) -> Self {
        self.0.extend(text.as_bytes());
        self.tag(0)
    }

    fn snapshot(mut self, snapshot: &SnapshotId) -> Self {
        self.0.extend(snapshot.digest.0);
        self.text(snapshot.owner.as_str())
    }

    pub fn u64(mut self, number: u64) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    pub fn u32(mut self, number: u32) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    /// The first key after all that start with this one.
    pub fn end(&self) -> Vec<u8> {
        let kept =
            self.0.iter().rposition(|byte| *byte < u8::MAX).expect("keys start with a letter");
        let mut end = self.0[..=kept].to_vec();
        end[kept] += 1;
        end
    }
}

fn table(tag: u8) -> Key {
    Key(Vec::with_capacity(24)).tag(tag)
}

/// The `u64` that ends `back` bytes before the end of a key.
pub fn last_u64(key: &[u8], back: usize) -> u64 {
    key[..key.len() - back].last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

/// The last `N` numbers of a key.
pub fn last_u32s<const N: usize>(key: &[u8]) -> [u32; N] {
    let (numbers, _) = key[key.len() - 4 * N..].as_chunks();
    std::array::from_fn(|position| u32::from_be_bytes(numbers[position]))
}

/// The job that ends the key of an index.
pub fn indexed_job(key: &[u8]) -> JobId {
    JobId(last_u64(key, 0))
}

/// How far the store has been migrated. This key sorts first, so a backup begins with it.
pub fn schema() -> Key {
    table(b'#')
}

/// Jobs up to this id may be missing from the indexes by verdict, queue, owner and label.
pub fn last_unindexed_job() -> Key {
    table(b'I')
}

/// A piece of a shared environment, followed by a chunk's number.
pub fn environment_piece(digest: &Digest) -> Key {
    table(b'E').bytes(&digest.0)
}

/// How many jobs and larger pieces have the piece.
pub fn environment_uses(digest: &Digest) -> Key {
    table(b'U').bytes(&digest.0)
}

pub fn counters() -> Key {
    table(b'c')
}

pub fn installation() -> Key {
    table(b'i')
}

pub fn succession() -> Key {
    table(b'P')
}

pub fn jobs() -> Key {
    table(b'j')
}

pub fn job(id: JobId) -> Key {
    jobs().u64(id.0)
}

pub fn allocations() -> Key {
    table(b's')
}

pub fn allocation(id: AllocationId) -> Key {
    allocations().u64(id.0)
}

pub fn queues() -> Key {
    table(b'q')
}

pub fn queue(name: &Name) -> Key {
    queues().text(name.as_str())
}

pub fn definitions() -> Key {
    table(b'g')
}

/// A stored manifest. The kind is put in lower case, so that users may type it so.
pub fn definition(kind: &Name, name: &Name) -> Key {
    definitions().text(&kind.as_str().to_lowercase()).text(name.as_str())
}

pub fn nodes() -> Key {
    table(b'm')
}

pub fn node(name: &Name) -> Key {
    nodes().text(name.as_str())
}

pub fn tokens() -> Key {
    table(b't')
}

pub fn token(name: &Name) -> Key {
    tokens().text(name.as_str())
}

/// What each user has consumed in each queue.
pub fn usages() -> Key {
    table(b'b')
}

pub fn usage(queue: &Name, user: &Name) -> Key {
    usages().text(queue.as_str()).text(user.as_str())
}

/// What users have consumed, and when.
pub fn usage_records() -> Key {
    table(b'B')
}

pub fn usage_record(key: ganger_core::UsageKey) -> Key {
    usage_records().u64(key.hour_end.0).u64(key.first_attempt.0)
}

/// The end of the hour in which the usage record with this key was made.
pub fn usage_hour_end(key: &[u8]) -> Time {
    Time(last_u64(key, size_of::<u64>()))
}

pub fn dates() -> Key {
    table(b'T')
}

pub fn freeze() -> Key {
    table(b'y')
}

pub fn disabled_actions() -> Key {
    table(b'u')
}

pub fn webhooks() -> Key {
    table(b'w')
}

pub fn webhook(name: &Name) -> Key {
    webhooks().text(name.as_str())
}

pub fn all_notifications() -> Key {
    table(b'o')
}

/// A webhook's queue, followed by a notification's number.
pub fn notifications(webhook: &Name) -> Key {
    all_notifications().text(webhook.as_str())
}

/// The list of services and stored jobs, followed by an id. There is no value.
pub fn parent_ids() -> Key {
    table(b'a')
}

/// The prefix of all that is stored of one service or stored job.
pub fn parent_data(id: JobId) -> Key {
    table(b'v').u64(id.0)
}

/// A parent's record, followed by a chunk's number.
pub fn parent_record(id: JobId) -> Key {
    parent_data(id).tag(b'r')
}

/// One revision of a parent, followed by a chunk's number.
pub fn parent_definition(id: JobId, revision: u32) -> Key {
    parent_data(id).tag(b'p').u32(revision)
}

/// A parent's history, followed by an event's `seq`.
pub fn parent_events(id: JobId) -> Key {
    parent_data(id).tag(b'e')
}

/// Learned durations, followed by the hash of the work that each is for.
pub fn duration_estimates() -> Key {
    table(b'h')
}

pub fn snapshot_reviews() -> Key {
    table(b'e')
}

/// A reminder to delete the snapshot if, from time `at` on, no job uses it. There is no value.
pub fn snapshot_review(at: Time, snapshot: &SnapshotId) -> Key {
    snapshot_reviews().u64(at.0).snapshot(snapshot)
}

/// The snapshot that this part of a key begins with.
pub fn snapshot_in(part: &[u8]) -> Option<SnapshotId> {
    let (digest, rest) = part.split_first_chunk()?;
    let owner = str::from_utf8(rest.split(|byte| *byte == 0).next()?).ok()?;
    Some(SnapshotId { owner: owner.parse().ok()?, digest: Digest(*digest) })
}

// Indexes. Each key is followed by a job's id, and has no value.

/// Which lists of jobs a job appears in.
#[derive(Debug, Clone, Copy)]
pub enum Listed {
    Always,
    /// An instance of a service, which is listed only when its name is asked for.
    OnlyByName,
}

impl Listed {
    pub fn of(record: &JobRecord) -> Self {
        match *record.origin {
            Some(origin) if origin.is_instance() => Self::OnlyByName,
            _ => Self::Always,
        }
    }
}

/// Jobs that have not ended.
pub fn live() -> Key {
    table(b'l')
}

pub fn named(namespace: &Name, name: &Name) -> Key {
    table(b'n').text(namespace.as_str()).text(name.as_str())
}

/// Finished jobs by verdict. Instances of services are kept apart, as most lists leave them out.
pub fn ended_as(verdict: Verdict, listed: Listed) -> Key {
    let verdict = match verdict {
        Verdict::Succeeded => b's',
        Verdict::Failed => b'f',
        Verdict::Cancelled => b'c',
    };
    let listed = match listed {
        Listed::Always => b'j',
        Listed::OnlyByName => b'i',
    };
    table(b'S').tag(verdict).tag(listed)
}

/// Finished jobs by queue. Live ones are not indexed so, since they may yet move to another.
pub fn ended_in(queue: &Name) -> Key {
    table(b'Q').text(queue.as_str())
}

pub fn owned_by(owner: &Name) -> Key {
    table(b'O').text(owner.as_str())
}

/// Jobs by label, which is `NAME` or `NAME=VALUE`. A label may hold any byte, so its length comes
/// first.
pub fn labelled(label: &str) -> Key {
    table(b'L').u32(label.len() as u32).bytes(label.as_bytes())
}

/// Jobs by the idempotency key of the request that submitted them.
pub fn requested(owner: &Name, key: &str) -> Key {
    table(b'k').text(owner.as_str()).text(key)
}

pub fn snapshot_uses() -> Key {
    table(b'p')
}

/// The jobs that use a snapshot.
pub fn uses_of(snapshot: &SnapshotId) -> Key {
    snapshot_uses().snapshot(snapshot)
}

pub fn expiries() -> Key {
    table(b'x')
}

/// Finished jobs by the time at which they expire.
pub fn expiring(at: Time) -> Key {
    expiries().u64(at.0)
}

/// The time in an entry of the index of expiries.
pub fn expiry_in(key: &[u8]) -> Time {
    Time(last_u64(key, size_of::<u64>()))
}

/// Jobs that are removed, and whose data has yet to be deleted. The value names the job's shared
/// environment, if it has one.
pub fn trash() -> Key {
    table(b'z')
}

/// The events of all jobs in order, followed by an event's `seq`. The value is its job.
pub fn event_feed() -> Key {
    table(b'f')
}

/// The prefix of all that is stored of one job, apart from its record and its index entries.
pub fn data(id: JobId) -> Key {
    all_data().u64(id.0)
}

pub fn all_data() -> Key {
    table(b'd')
}

/// What a job is to run, followed by a chunk's number.
pub fn submission(id: JobId) -> Key {
    data(id).tag(b'p')
}

/// The room that a job holds for its helpers, followed by a chunk's number.
pub fn hold(id: JobId) -> Key {
    data(id).tag(b'h')
}

/// The list of jobs that a run waits for, followed by a chunk's number.
pub fn awaited(id: JobId, run: u32) -> Key {
    data(id).tag(b'j').u32(run)
}

/// Newer versions of that list's entries, each followed by the position that it replaces.
pub fn awaited_updates(id: JobId, run: u32) -> Key {
    data(id).tag(b'v').u32(run)
}

/// The records of a run's tasks, followed by a task.
pub fn tasks(id: JobId, run: u32) -> Key {
    data(id).tag(b't').u32(run)
}

pub fn task(key: TaskKey) -> Key {
    tasks(key.job, key.run).u32(key.task.0)
}

/// The replicas that a task has yet to start, followed by a chunk's number.
pub fn pending_replicas(key: TaskKey) -> Key {
    data(key.job).tag(b'o').u32(key.run).u32(key.task.0)
}

/// The replicas of a run that wait to be retried, followed by a task and an index.
pub fn parked(id: JobId, run: u32) -> Key {
    data(id).tag(b'w').u32(run)
}

/// The marks with which a task began a later run, followed by a chunk's number.
pub fn carried_marks(key: TaskKey) -> Key {
    data(key.job).tag(b'b').u32(key.run).u32(key.task.0)
}

/// The ranges of a task's replicas that have a mark, followed by a range's first index.
pub fn marks(key: TaskKey) -> Key {
    data(key.job).tag(b'm').u32(key.run).u32(key.task.0)
}

/// What a replica wrote to `$GANGER_ITEMS`, followed by a chunk's number.
pub fn items(id: JobId, task: TaskIx, index: u32) -> Key {
    data(id).tag(b'i').u32(task.0).u32(index)
}

/// The replicas whose items are whole and count, followed by a task and an index. There is no value.
pub fn item_writers(id: JobId) -> Key {
    data(id).tag(b'k')
}

/// The members of a run's team, followed by a member's id.
pub fn team_members(id: JobId, run: u32) -> Key {
    data(id).tag(b's').u32(run)
}

pub fn checkpoint(id: JobId, member: u32) -> Key {
    data(id).tag(b'c').u32(member)
}

/// A job's finished attempts, followed by a task, an index and the attempt's number.
pub fn attempts(id: JobId) -> Key {
    data(id).tag(b'a')
}

pub fn attempts_of(id: JobId, task: TaskIx, index: u32) -> Key {
    attempts(id).u32(task.0).u32(index)
}

/// A job's history, followed by an event's `seq`.
pub fn events(id: JobId) -> Key {
    data(id).tag(b'e')
}
