//! Making, changing and removing queues, and which jobs they take.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{Name, QueueSpec, Span, closest};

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
    #[error("queue `{queue}` takes no jobs of {user}, whom its `allow` does not list")]
    NotAllowed { queue: Name, user: Name },
    #[error("a timeout of {asked} is over the max_timeout of queue `{queue}`, which is {most}")]
    OverMaxTimeout { queue: Name, most: Span, asked: Span },
    #[error("queue `{queue}` has a max_timeout of {most}, and a service has no end")]
    NoServices { queue: Name, most: Span },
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

impl QueueTerms {
    /// Checks the job against the `allow` and the `max_timeout` of its queue, or of an ancestor.
    pub fn check_limits(&self, owner: &Name, spec: &QueueSpec) -> Result<(), QueueError> {
        let queue = || spec.name.clone();
        if spec.allow.as_ref().is_some_and(|allow| !allow.admits(owner, &self.groups)) {
            return Err(QueueError::NotAllowed { queue: queue(), user: owner.clone() });
        }
        match (spec.max_timeout, self.longest_timeout) {
            (Some(most), _) if self.is_service => {
                Err(QueueError::NoServices { queue: queue(), most })
            }
            (Some(most), Some(asked)) if asked > most => {
                Err(QueueError::OverMaxTimeout { queue: queue(), most, asked })
            }
            _ => Ok(()),
        }
    }
}

impl Scheduler {
    /// Adds a queue as it was stored.
    pub fn restore_queue(&mut self, spec: QueueSpec) {
        self.queues.put(spec);
    }

    fn known_queue(&self, name: &Name) -> Result<&Queue, QueueError> {
        self.queues.find(name).ok_or_else(|| {
            let known = BTreeSet::from_iter(self.queues.all().map(|queue| &queue.spec.name));
            unknown(name, known.into_iter())
        })
    }

    /// Creates or replaces all of these queues, or none.
    pub fn apply_queues(&mut self, specs: &[QueueSpec]) -> Result<Vec<Applied>, QueueError> {
        let present = self.queues.all().map(|queue| &queue.spec);
        check_tree(&present.chain(specs).map(|spec| (&spec.name, spec)).collect())?;
        for parent in specs.iter().filter_map(|spec| spec.parent.as_ref()) {
            if let Some(queue) = self.queues.find(parent)
                && queue.jobs > 0
                && !self.queues.has_children(queue.id)
            {
                return Err(QueueError::HasJobs(parent.clone()));
            }
        }
        // The tree may change shape, so every job's charge is taken out and later put back.
        for account in self.accounts.values() {
            self.queues.recharge(account.tenant, &account.charge, &Charge::default());
        }
        let mut applied = Vec::new();
        for spec in specs {
            applied.push(match self.queues.find(&spec.name) {
                None => Applied::Created,
                Some(queue) if queue.spec == *spec => Applied::Unchanged,
                Some(_) => Applied::Changed,
            });
            self.queues.put(spec.clone());
        }
        for account in self.accounts.values() {
            self.queues.recharge(account.tenant, &Charge::default(), &account.charge);
        }
        self.agenda.review_all();
        Ok(applied)
    }

    pub fn remove_queue(&mut self, name: &Name) -> Result<(), QueueError> {
        let id = self.known_queue(name)?.id;
        if *name == QueueSpec::default_name() {
            return Err(QueueError::Default);
        }
        if self.queues.has_children(id) {
            return Err(QueueError::HasChildren(name.clone()));
        }
        // A job that has just ended has an account until its end is stored.
        if self.accounts.values().any(|account| account.tenant.queue == id) {
            return Err(QueueError::HasJobs(name.clone()));
        }
        self.queues.remove(id);
        Ok(())
    }

    pub fn queue_spec(&self, name: &Name) -> Option<&QueueSpec> {
        self.queues.find(name).map(|queue| &queue.spec)
    }

    /// The lowest ceiling on cpu that binds a job of the queue.
    pub fn cpu_ceiling(&self, name: &Name) -> Option<u64> {
        let ceilings = |queue: &Queue| [queue.spec.ceiling.cpu, queue.spec.ceiling_per_user.cpu];
        let lineage = self.queues.lineage(self.queues.ids.find_queue(name)?);
        lineage.flat_map(ceilings).flatten().map(|cpu| cpu.0).min()
    }

    /// Whether their queues take all of these jobs.
    pub fn check_admission(
        &self,
        owner: &Name,
        jobs: impl Iterator<Item = QueueTerms>,
    ) -> Result<(), QueueError> {
        let user = self.queues.ids.find_user(owner);
        let mut added: BTreeMap<&Name, u32> = BTreeMap::new();
        for terms in jobs {
            let QueueTerms { queue: name, refuses_eviction, .. } = terms.clone();
            let Queue { id, spec: own, .. } = self.known_queue(&name)?;
            if self.queues.has_children(*id) {
                return Err(QueueError::HasChildren(name));
            }
            if refuses_eviction && own.preemption && !own.allow_opt_out {
                return Err(QueueError::NoOptOut(name));
            }
            for queue in self.queues.lineage(*id) {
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
                let own = user
                    .and_then(|user| queue.users.get(&user))
                    .map_or(0, |user| user.waiting_jobs);
                if let Some(most) = queue.spec.max_waiting_per_user
                    && own + *added > most
                {
                    return Err(QueueError::FullForUser(queue.spec.name.clone(), most));
                }
            }
            for queue in self.queues.lineage(*id) {
                terms.check_limits(owner, &queue.spec)?;
            }
        }
        Ok(())
    }

    /// Every queue, with each parent followed by its descendants.
    pub fn queues(&self) -> Vec<QueueStatus> {
        let mut queues: Vec<_> = self.queues.all().collect();
        queues.sort_by_cached_key(|queue| {
            let mut path: Vec<_> =
                self.queues.lineage(queue.id).map(|ancestor| &ancestor.spec.name).collect();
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
