//! What admins and users ask about queues. The scheduler has the rules.

use std::iter::successors;

use ganger_spec::{Name, QueueSpec, limits::QUEUE_DEPTH};

use crate::{Applied, Change, Core, QueueError, QueueStatus, QueueTerms, Time, UserStatus};

impl Core {
    /// Creates or replaces all of these queues, or none.
    pub fn apply_queues(
        &mut self,
        now: Time,
        specs: Vec<QueueSpec>,
    ) -> Result<Vec<Applied>, QueueError> {
        self.now = now;
        self.settle();
        let applied = self.scheduler.apply_queues(&specs)?;
        for spec in specs {
            self.output.changes.push(Change::Queue(spec.name.clone(), Some(Box::new(spec))));
        }
        self.size_up_all();
        Ok(applied)
    }

    pub fn remove_queue(&mut self, now: Time, name: &Name) -> Result<(), QueueError> {
        self.now = now;
        self.settle();
        self.scheduler.remove_queue(name)?;
        self.output.changes.push(Change::Queue(name.clone(), None));
        Ok(())
    }

    pub fn queue_spec(&self, name: &Name) -> Option<&QueueSpec> {
        self.scheduler.queue_spec(name)
    }

    /// The queue and its ancestors, the nearest first. `new` queues are about to be applied, and
    /// come before those of their names.
    pub(crate) fn lineage<'a>(
        &'a self,
        name: &Name,
        new: &'a [QueueSpec],
    ) -> impl Iterator<Item = &'a QueueSpec> + use<'a> {
        let find = move |name: &Name| {
            new.iter().rfind(|queue| queue.name == *name).or(self.queue_spec(name))
        };
        successors(find(name), move |queue| find(queue.parent.as_ref()?)).take(QUEUE_DEPTH)
    }

    /// Whether the job is within the `allow` and the `max_timeout` of its queue and that one's
    /// ancestors. `new_queues` are about to be applied.
    pub fn check_limits(
        &self,
        owner: &Name,
        terms: &QueueTerms,
        new_queues: &[QueueSpec],
    ) -> Result<(), QueueError> {
        self.lineage(&terms.queue, new_queues)
            .try_for_each(|queue| terms.check_limits(owner, queue))
    }

    /// Whether the queue, and each of its ancestors, allows a user who is in these groups.
    pub fn check_allowed(
        &self,
        queue: Name,
        user: &Name,
        groups: Vec<String>,
    ) -> Result<(), QueueError> {
        let terms = QueueTerms { queue, groups, ..QueueTerms::default() };
        self.check_limits(user, &terms, &[])
    }

    /// Whether these queues take these jobs, whichever queues the jobs themselves name.
    pub fn check_admission_to(
        &self,
        owner: &Name,
        jobs: impl Iterator<Item = (Name, impl Into<QueueTerms>)>,
    ) -> Result<(), QueueError> {
        self.check_admission(owner, jobs.map(|(queue, job)| QueueTerms { queue, ..job.into() }))
    }

    /// Whether their queues take all of these jobs.
    pub fn check_admission(
        &self,
        owner: &Name,
        jobs: impl Iterator<Item = impl Into<QueueTerms>>,
    ) -> Result<(), QueueError> {
        self.scheduler.check_admission(owner, jobs.map(Into::into))
    }

    /// Every queue, with each parent followed by its descendants.
    pub fn queues(&self) -> Vec<QueueStatus> {
        self.scheduler.queues()
    }

    /// Every user's usage, by queue and then by user.
    pub fn users(&self, now: Time) -> Vec<UserStatus> {
        self.scheduler.users(now)
    }
}
