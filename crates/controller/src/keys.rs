//! Where each record is stored. Numbers are big-endian, so keys sort as their numbers do.
//!
//! This layout and the JSON of the records are the store's [schema](crate::schema).

use ganger_core::{AllocationId, TaskKey, Time, Verdict};
use ganger_spec::{Digest, JobId, Name, SnapshotId, TaskIx};

use crate::listing::Listed;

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

/// It sorts before all others, so a backup begins with it.
pub fn schema() -> Key {
    table(b'#')
}

/// Jobs up to this id may be missing from the indexes by verdict, queue and label.
pub fn last_unindexed_job() -> Key {
    table(b'I')
}

/// Followed by a chunk's number.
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

/// The kind is in lower case, so that it may be typed so.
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

pub fn bills() -> Key {
    table(b'b')
}

pub fn bill(queue: &Name, user: &Name) -> Key {
    bills().text(queue.as_str()).text(user.as_str())
}

pub fn dates() -> Key {
    table(b'T')
}

pub fn freeze() -> Key {
    table(b'y')
}

pub fn disabled() -> Key {
    table(b'u')
}

pub fn webhooks() -> Key {
    table(b'w')
}

pub fn webhook(name: &Name) -> Key {
    webhooks().text(name.as_str())
}

pub fn all_notices() -> Key {
    table(b'o')
}

/// Followed by a notice's number.
pub fn notices(webhook: &Name) -> Key {
    all_notices().text(webhook.as_str())
}

/// Followed by the id of a service or a stored job; there is no value.
pub fn standing_ids() -> Key {
    table(b'a')
}

/// Everything else of one lies under this key.
pub fn standing(id: JobId) -> Key {
    table(b'v').u64(id.0)
}

/// Followed by a chunk's number.
pub fn standing_record(id: JobId) -> Key {
    standing(id).tag(b'r')
}

/// Followed by a chunk's number.
pub fn standing_definition(id: JobId, revision: u32) -> Key {
    standing(id).tag(b'p').u32(revision)
}

/// Followed by an event's `seq`.
pub fn parent_events(id: JobId) -> Key {
    standing(id).tag(b'e')
}

/// Followed by the hash of what the duration is of.
pub fn learned() -> Key {
    table(b'h')
}

pub fn snapshot_reviews() -> Key {
    table(b'e')
}

/// From this time on, the snapshot goes if no job uses it. There is no value.
pub fn snapshot_review(at: Time, snapshot: &SnapshotId) -> Key {
    snapshot_reviews().u64(at.0).snapshot(snapshot)
}

/// The snapshot that this part of a key begins with.
pub fn snapshot_in(part: &[u8]) -> Option<SnapshotId> {
    let (digest, rest) = part.split_first_chunk()?;
    let owner = str::from_utf8(rest.split(|byte| *byte == 0).next()?).ok()?;
    Some(SnapshotId { owner: owner.parse().ok()?, digest: Digest(*digest) })
}

// Indexes. Each is followed by a job's id, and has no value.

pub fn live() -> Key {
    table(b'l')
}

pub fn named(namespace: &Name, name: &Name) -> Key {
    table(b'n').text(namespace.as_str()).text(name.as_str())
}

/// Finished jobs. Instances of services are apart, as most lists leave them out.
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

/// Finished jobs. A live one may yet move to another queue.
pub fn ended_in(queue: &Name) -> Key {
    table(b'Q').text(queue.as_str())
}

/// `label` is `NAME` or `NAME=VALUE`. It may hold any byte, so its length comes first.
pub fn labelled(label: &str) -> Key {
    table(b'L').u32(label.len() as u32).bytes(label.as_bytes())
}

pub fn requested(owner: &Name, key: &str) -> Key {
    table(b'k').text(owner.as_str()).text(key)
}

pub fn snapshot_uses() -> Key {
    table(b'p')
}

pub fn uses_of(snapshot: &SnapshotId) -> Key {
    snapshot_uses().snapshot(snapshot)
}

pub fn expiries() -> Key {
    table(b'x')
}

pub fn expiring(at: Time) -> Key {
    expiries().u64(at.0)
}

/// Jobs that are removed, and whose data has yet to be deleted. The value names the job's shared
/// environment, if it has one.
pub fn trash() -> Key {
    table(b'z')
}

/// Followed by an event's `seq`; the value is its job.
pub fn feed() -> Key {
    table(b'f')
}

/// Everything else of a job lies under this key.
pub fn data(id: JobId) -> Key {
    all_data().u64(id.0)
}

pub fn all_data() -> Key {
    table(b'd')
}

/// Followed by a chunk's number.
pub fn submission(id: JobId) -> Key {
    data(id).tag(b'p')
}

/// Followed by a chunk's number.
pub fn hold(id: JobId) -> Key {
    data(id).tag(b'h')
}

/// Followed by a chunk's number.
pub fn awaited(id: JobId, run: u32) -> Key {
    data(id).tag(b'j').u32(run)
}

/// Followed by a position in the run's list of awaited jobs, whose entry it replaces.
pub fn heard(id: JobId, run: u32) -> Key {
    data(id).tag(b'v').u32(run)
}

/// Followed by a task.
pub fn tasks(id: JobId, run: u32) -> Key {
    data(id).tag(b't').u32(run)
}

pub fn task(key: TaskKey) -> Key {
    tasks(key.job, key.run).u32(key.task.0)
}

/// Followed by a chunk's number.
pub fn todo(key: TaskKey) -> Key {
    data(key.job).tag(b'o').u32(key.run).u32(key.task.0)
}

/// Followed by a task and an index.
pub fn parked(id: JobId, run: u32) -> Key {
    data(id).tag(b'w').u32(run)
}

/// Followed by a member's id.
pub fn seats(id: JobId, run: u32) -> Key {
    data(id).tag(b's').u32(run)
}

pub fn checkpoint(id: JobId, member: u32) -> Key {
    data(id).tag(b'c').u32(member)
}

/// Followed by a task, an index and the attempt's number.
pub fn attempts(id: JobId) -> Key {
    data(id).tag(b'a')
}

pub fn attempts_of(id: JobId, task: TaskIx, index: u32) -> Key {
    attempts(id).u32(task.0).u32(index)
}

/// Followed by an event's `seq`.
pub fn events(id: JobId) -> Key {
    data(id).tag(b'e')
}
