//! Live jobs by their names.

use std::{collections::BTreeSet, hash::BuildHasher};

use ganger_spec::{JobId, Name};
use rustc_hash::FxBuildHasher;

use crate::JobRecord;

/// The ids of jobs, under a hash of each one's namespace and name. That takes a third of the room of
/// the names themselves.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct NameIndex(BTreeSet<(u64, JobId)>);

fn hash(namespace: &Name, name: &Name) -> u64 {
    FxBuildHasher.hash_one((namespace, name))
}

impl NameIndex {
    pub fn insert(&mut self, job: &JobRecord) {
        self.0.insert((hash(&job.namespace, &job.name), job.id));
    }

    pub fn remove(&mut self, job: &JobRecord) {
        self.0.remove(&(hash(&job.namespace, &job.name), job.id));
    }

    /// The jobs that may have this name, oldest first.
    pub fn candidates(
        &self,
        namespace: &Name,
        name: &Name,
    ) -> impl DoubleEndedIterator<Item = JobId> {
        let hash = hash(namespace, name);
        self.0.range((hash, JobId(0))..=(hash, JobId(u64::MAX))).map(|(_, id)| *id)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
