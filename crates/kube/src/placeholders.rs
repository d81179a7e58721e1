//! Which placeholders the core wants, which exist, and what is left to do about that.
//!
//! A placeholder is a pod that shows an autoscaler what a waiting replica needs. It never runs.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use ganger_engine::{Start, Unplaced};
use ganger_spec::JobId;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::{sync::watch, time::Instant};

use crate::{build, metadata, pod::status};

/// How long a job goes without new placeholders after one was refused, and a namespace without any
/// after its quota kept a real pod out.
const PAUSE: Duration = Duration::from_secs(60);

/// Where a placeholder is, or is to be.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub job: JobId,
    pub namespace: String,
    pub name: String,
}

/// One step from what exists towards what is wanted.
pub enum Chore {
    Create(Rc<Start>),
    /// Give it the condition by which an autoscaler knows it.
    Mark,
    Delete,
}

/// The placeholders of one installation. One task does all the [`Chore`]s, so none races another.
/// Like all else in the engine, what exists is read from the cluster again after a crash.
#[derive(Default)]
pub struct Placeholders(watch::Sender<State>);

#[derive(Default)]
struct State {
    /// `None` until the core has said. What an earlier engine left stays until then.
    wanted: Option<BTreeMap<Key, Rc<Start>>>,
    existing: BTreeMap<Key, Existing>,
    /// The jobs for which chores are under way.
    busy: Vec<JobId>,
    paused_jobs: FxHashMap<JobId, Instant>,
    paused_namespaces: FxHashMap<String, Instant>,
}

struct Existing {
    uid: String,
    is_marked: bool,
}

fn namespace_of(start: &Start) -> String {
    let part = start.plan.spec().kubernetes.as_ref();
    part.and_then(|part| part.namespace.clone()).unwrap_or_default()
}

impl Key {
    /// `None` for a pod that is no placeholder of this installation.
    pub fn of(pod: &Pod, installation: &str) -> Option<Self> {
        let job = pod.labels().get(metadata::PLACEHOLDER)?.parse().ok()?;
        if pod.labels().get(metadata::INSTALLATION)? != installation {
            return None;
        }
        Some(Self { job, namespace: pod.namespace()?, name: pod.name_any() })
    }
}

impl State {
    /// Deletions come first, since they may free a quota.
    fn chores(&self, most: usize) -> Vec<(Key, Chore)> {
        let Some(wanted) = &self.wanted else { return Vec::new() };
        let is_welcome = |key: &Key| !self.paused_namespaces.contains_key(&key.namespace);
        let deletions = self
            .existing
            .keys()
            .filter(|key| !(wanted.contains_key(key) && is_welcome(key)))
            .map(|key| (key, Chore::Delete));
        let additions =
            wanted.iter().filter(|(key, _)| is_welcome(key)).filter_map(|(key, like)| {
                match self.existing.get(key) {
                    _ if self.paused_jobs.contains_key(&key.job) => None,
                    None => Some((key, Chore::Create(Rc::clone(like)))),
                    Some(Existing { is_marked: false, .. }) => Some((key, Chore::Mark)),
                    Some(_) => None,
                }
            });
        deletions.chain(additions).take(most).map(|(key, chore)| (key.clone(), chore)).collect()
    }

    fn end_of_next_pause(&self) -> Option<Instant> {
        self.paused_jobs.values().chain(self.paused_namespaces.values()).min().copied()
    }
}

impl Placeholders {
    pub fn want(&self, unplaced: Vec<Unplaced>, installation: &str) {
        let mut wanted = BTreeMap::new();
        for Unplaced { like, count } in unplaced {
            let stem = format!("{}-{}-waits", build::job_name(installation, like.job), like.task.0);
            let namespace = namespace_of(&like);
            let like = Rc::new(like);
            for number in 0..count {
                let name = format!("{stem}-{number}");
                let key = Key { job: like.job, namespace: namespace.clone(), name };
                wanted.insert(key, Rc::clone(&like));
            }
        }
        self.0.send_modify(|state| state.wanted = Some(wanted));
    }

    pub fn want_none_for(&self, job: JobId) {
        self.0.send_if_modified(|state| {
            let Some(wanted) = &mut state.wanted else { return false };
            wanted.extract_if(.., |key, _| key.job == job).count() > 0
        });
    }

    pub async fn until_none_for(&self, job: JobId) {
        let has_none = |state: &State| {
            !state.busy.contains(&job) && !state.existing.keys().any(|key| key.job == job)
        };
        let _ = self.0.subscribe().wait_for(has_none).await;
    }

    /// Empties the namespace of a pod that is over a quota, since placeholders count against it.
    /// Returns whether there are any.
    pub fn make_way_for(&self, start: &Start) -> bool {
        let namespace = namespace_of(start);
        self.0.send_if_modified(|state| {
            let has_any = state.existing.keys().any(|key| key.namespace == namespace);
            if has_any {
                state.paused_namespaces.insert(namespace, Instant::now() + PAUSE);
            }
            has_any
        })
    }

    pub fn pause(&self, job: JobId) {
        self.0.send_modify(|state| {
            state.paused_jobs.insert(job, Instant::now() + PAUSE);
        });
    }

    /// Takes in a placeholder as the watch or an answer shows it.
    pub fn observe(&self, key: Key, pod: &Pod, exists: bool) {
        let uid = pod.uid().unwrap_or_default();
        let exists = exists && pod.metadata.deletion_timestamp.is_none();
        self.0.send_modify(|state| {
            let known = state.existing.get(&key).filter(|known| known.uid == uid);
            if exists {
                // The watch may be behind the answer to the patch.
                let was_marked = known.is_some_and(|known| known.is_marked);
                let is_marked = was_marked || status::holdup(pod).is_some();
                state.existing.insert(key, Existing { uid, is_marked });
            } else if known.is_some() {
                state.existing.remove(&key);
            }
        });
    }

    pub fn forget(&self, key: &Key) {
        self.0.send_modify(|state| {
            state.existing.remove(key);
        });
    }

    pub fn retain(&self, uids: &FxHashSet<String>) {
        self.0.send_modify(|state| state.existing.retain(|_, known| uids.contains(&known.uid)));
    }

    /// Takes the last chores as done, and waits until there are others.
    pub async fn next_chores(&self, most: usize) -> Vec<(Key, Chore)> {
        loop {
            let mut chores = Vec::new();
            self.0.send_modify(|state| {
                let now = Instant::now();
                state.paused_jobs.retain(|_, until| *until > now);
                state.paused_namespaces.retain(|_, until| *until > now);
                chores = state.chores(most);
                state.busy = chores.iter().map(|(key, _)| key.job).collect();
            });
            if !chores.is_empty() {
                return chores;
            }
            let mut changes = self.0.subscribe();
            let pause_ends = changes.borrow().end_of_next_pause();
            match pause_ends {
                Some(end) => drop(tokio::time::timeout_at(end, changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }
}
