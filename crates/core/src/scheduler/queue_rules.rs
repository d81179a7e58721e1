//! Making, changing and removing queues, and which jobs they take.

use std::collections::BTreeMap;

use ganger_spec::{Name, QueueSpec, closest};

use super::{
    Scheduler,
    queues::{Charge, Queue},
};
use crate::{Amounts, QueueTerms, units::named_amounts};

const DEEPEST: usize = ganger_spec::limits::QUEUE_DEPTH;

/// What applying a queue's settings did to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Applied {
    Created,
    Changed,
    Unchanged,
}

/// A queue as users see it. The figures include its descendants'.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueStatus {
    pub spec: QueueSpec,
    pub used: Amounts,
    /// Its dominant share of the cluster, from 0 to 1.
    pub share: f64,
    pub jobs: u32,
    pub waiting_jobs: u32,
}

/// Why a change to the queues is refused, or why a queue does not take a job.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum QueueError {
    #[error("there is no queue `{0}`{hint}", hint = suggestion(.1))]
    Unknown(Name, Option<String>),
    #[error("queue `{0}` is its own ancestor, or more than {DEEPEST} deep")]
    TooDeep(Name),
    #[error("queue `{0}` is guaranteed more {1} than its ceiling")]
    GuaranteeOverCeiling(Name, String),
    #[error("the children of queue `{0}` are guaranteed more {1} than it is")]
    ChildrenOverGuarantee(Name, String),
    #[error("queue `{0}` has children; only queues without any take jobs")]
    HasChildren(Name),
    #[error("queue `{0}`: `per_gpu` takes only `cpu` and `memory`")]
    PerGpu(Name),
    #[error("queue `{0}` has jobs that have not ended")]
    HasJobs(Name),
    #[error("the default queue cannot be removed or have children")]
    Default,
    #[error("queue `{0}` is closed")]
    Closed(Name),
    #[error("queue `{0}` is full: it allows {1} waiting jobs")]
    Full(Name, u32),
    #[error("queue `{0}` allows each user {1} waiting jobs")]
    FullForUser(Name, u32),
    #[error("queue `{0}` may evict its jobs, and does not allow `preemptible: false`")]
    NoOptOut(Name),
}

impl QueueError {
    /// Whether the request is sound, and only the present state stands against it.
    pub fn is_conflict(&self) -> bool {
        matches!(
            self,
            Self::HasChildren(_)
                | Self::HasJobs(_)
                | Self::Closed(_)
                | Self::Full(..)
                | Self::FullForUser(..)
        )
    }
}

fn suggestion(closest: &Option<String>) -> String {
    closest.as_ref().map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

fn unknown<'a>(name: &Name, known: impl Iterator<Item = &'a Name>) -> QueueError {
    QueueError::Unknown(
        name.clone(),
        closest(name.as_str(), known.map(Name::as_str)).map(str::to_owned),
    )
}

fn check_tree(tree: &BTreeMap<&Name, &QueueSpec>) -> Result<(), QueueError> {
    let mut promised: BTreeMap<&Name, Amounts> = BTreeMap::new();
    for (&name, &spec) in tree {
        let guarantee: Amounts = named_amounts(&spec.guarantee).collect();
        if let Some((over, _)) =
            named_amounts(&spec.ceiling).find(|(dimension, most)| guarantee.get(dimension) > *most)
        {
            return Err(QueueError::GuaranteeOverCeiling(name.clone(), over.to_string()));
        }
        if spec.per_gpu.gpu.is_some() || !spec.per_gpu.named.is_empty() {
            return Err(QueueError::PerGpu(name.clone()));
        }
        let Some(parent) = &spec.parent else { continue };
        if !tree.contains_key(parent) {
            return Err(unknown(parent, tree.keys().copied()));
        }
        if *parent == QueueSpec::default_name() {
            return Err(QueueError::Default);
        }
        if std::iter::successors(Some(spec), |child| tree.get(child.parent.as_ref()?).copied())
            .nth(DEEPEST)
            .is_some()
        {
            return Err(QueueError::TooDeep(name.clone()));
        }
        promised.entry(parent).or_default().add(&guarantee);
    }
    for (parent, promised) in promised {
        if let Some((over, _)) = named_amounts(&tree[parent].guarantee)
            .find(|(dimension, own)| promised.get(dimension) > *own)
        {
            return Err(QueueError::ChildrenOverGuarantee(parent.clone(), over.to_string()));
        }
    }
    Ok(())
}

impl Scheduler {
    /// Adds a queue as it was stored.
    pub fn restore_queue(&mut self, spec: QueueSpec) {
        self.queues.put(spec);
    }

    pub(super) fn has_children(&self, name: &Name) -> bool {
        self.queues.0.values().any(|queue| queue.spec.parent.as_ref() == Some(name))
    }

    /// Creates or replaces all of these queues, or none.
    pub fn apply_queues(&mut self, specs: &[QueueSpec]) -> Result<Vec<Applied>, QueueError> {
        let present = self.queues.0.values().map(|queue| &queue.spec);
        check_tree(&present.chain(specs).map(|spec| (&spec.name, spec)).collect())?;
        for parent in specs.iter().filter_map(|spec| spec.parent.as_ref()) {
            if self.queues.0.get(parent).is_some_and(|queue| queue.jobs > 0)
                && !self.has_children(parent)
            {
                return Err(QueueError::HasJobs(parent.clone()));
            }
        }
        // The tree may change shape, so every job's charge is taken out and later put back.
        for account in self.accounts.values() {
            self.queues.recharge(&account.terms, &account.charge, &Charge::default());
        }
        let mut applied = Vec::new();
        for spec in specs {
            applied.push(match self.queues.0.get(&spec.name) {
                None => Applied::Created,
                Some(queue) if queue.spec == *spec => Applied::Unchanged,
                Some(_) => Applied::Changed,
            });
            self.queues.put(spec.clone());
        }
        for account in self.accounts.values() {
            self.queues.recharge(&account.terms, &Charge::default(), &account.charge);
        }
        self.agenda.review_all();
        Ok(applied)
    }

    pub fn remove_queue(&mut self, name: &Name) -> Result<(), QueueError> {
        if !self.queues.0.contains_key(name) {
            return Err(unknown(name, self.queues.0.keys()));
        }
        if *name == QueueSpec::default_name() {
            return Err(QueueError::Default);
        }
        if self.has_children(name) {
            return Err(QueueError::HasChildren(name.clone()));
        }
        // A job that has just ended has an account until its end is stored.
        if self.accounts.values().any(|account| account.terms.queue == *name) {
            return Err(QueueError::HasJobs(name.clone()));
        }
        self.queues.0.remove(name);
        Ok(())
    }

    pub fn queue_spec(&self, name: &Name) -> Option<&QueueSpec> {
        self.queues.0.get(name).map(|queue| &queue.spec)
    }

    /// The lowest ceiling on cpu that binds a job of the queue.
    pub fn cpu_ceiling(&self, name: &Name) -> Option<u64> {
        let ceilings = |queue: &Queue| [queue.spec.ceiling.cpu, queue.spec.ceiling_per_user.cpu];
        self.queues.lineage(name).flat_map(ceilings).flatten().map(|cpu| cpu.0).min()
    }

    /// Whether their queues take all of these jobs.
    pub fn check_admission(
        &self,
        owner: &Name,
        jobs: impl Iterator<Item = QueueTerms>,
    ) -> Result<(), QueueError> {
        let mut added: BTreeMap<&Name, u32> = BTreeMap::new();
        for QueueTerms { queue: name, refuses_eviction } in jobs {
            let own =
                &self.queues.0.get(&name).ok_or_else(|| unknown(&name, self.queues.0.keys()))?.spec;
            if self.has_children(&name) {
                return Err(QueueError::HasChildren(name));
            }
            if refuses_eviction && own.preemption && !own.allow_opt_out {
                return Err(QueueError::NoOptOut(name));
            }
            for queue in self.queues.lineage(&name) {
                let added = added.entry(&queue.spec.name).or_default();
                *added += 1;
                if queue.spec.closed {
                    return Err(QueueError::Closed(queue.spec.name.clone()));
                }
                if let Some(most) = queue.spec.max_waiting
                    && queue.waiting_jobs + *added > most
                {
                    return Err(QueueError::Full(queue.spec.name.clone(), most));
                }
                let own = queue.users.get(owner).map_or(0, |user| user.waiting_jobs);
                if let Some(most) = queue.spec.max_waiting_per_user
                    && own + *added > most
                {
                    return Err(QueueError::FullForUser(queue.spec.name.clone(), most));
                }
            }
        }
        Ok(())
    }

    /// Every queue, with each parent followed by its descendants.
    pub fn queues(&self) -> Vec<QueueStatus> {
        let mut queues: Vec<_> = self.queues.0.values().collect();
        queues.sort_by_cached_key(|queue| {
            let mut path: Vec<_> =
                self.queues.lineage(&queue.spec.name).map(|ancestor| &ancestor.spec.name).collect();
            path.reverse();
            path
        });
        let statuses = queues.into_iter().map(|queue| QueueStatus {
            spec: queue.spec.clone(),
            used: queue.used.clone(),
            share: queue.used.dominant_fraction(&self.cluster.capacity.total),
            jobs: queue.jobs,
            waiting_jobs: queue.waiting_jobs,
        });
        statuses.collect()
    }
}
