//! The indexes that a job is in. An entry is an index's key followed by the job's id.

use ganger_core::{JobRecord, JobState, Time};
use ganger_spec::Span;

use crate::keys::{self, Key, Listed};

/// Even with a `ttl` of zero, the client that submitted a job gets the time to attach to it.
const MIN_LIFETIME: Span = Span::secs(2);

/// When a job that has ended is to be removed.
pub fn expiry(record: &JobRecord) -> Option<Time> {
    Some(record.expires()?.max(record.submitted + MIN_LIFETIME))
}

/// Every index entry that the job has in its present state.
pub fn of(record: &JobRecord) -> impl Iterator<Item = Key> {
    let mut indexes = vec![keys::named(&record.namespace, &record.name)];
    indexes.push(keys::owned_by(&record.owner));
    if record.run.ended.is_none() {
        indexes.push(keys::live());
    }
    indexes.extend(joined_at_end(record));
    indexes.extend(record.key.as_ref().map(|key| keys::requested(&record.owner, key)));
    indexes.extend(record.snapshot.as_deref().map(keys::uses_of));
    indexes.extend(by_label(record));
    indexes.into_iter().map(|index| index.u64(record.id.0))
}

/// The indexes that a job is in for its labels.
pub fn by_label(record: &JobRecord) -> impl Iterator<Item = Key> {
    let labels = record.labels.iter();
    labels.flat_map(|(name, value)| {
        [keys::labelled(name), keys::labelled(&format!("{name}={value}"))]
    })
}

/// The indexes that a job joins when it ends, in place of that of live jobs.
pub fn joined_at_end(record: &JobRecord) -> Vec<Key> {
    let (Some(expires), JobState::Final(verdict)) = (expiry(record), record.run.state()) else {
        return Vec::new();
    };
    vec![
        keys::expiring(expires),
        keys::ended_as(verdict, Listed::of(record)),
        keys::ended_in(&record.queue),
    ]
}
