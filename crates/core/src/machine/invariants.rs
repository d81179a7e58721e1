//! Rebuilds the core's indexes from its records, and compares.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::JobId;
use rustc_hash::FxHashMap;

use super::{names::NameIndex, timers::Owner};
use crate::{
    Allocation, Core, Job,
    invariant::{Checked, same},
};

impl Core {
    /// Rebuilds every derived index from the records, and says where the two differ.
    ///
    /// The indexes agree right after [`step`](Self::step). The check takes time in proportion to
    /// all that the core holds, so it is for tests and the simulator.
    pub fn check_invariants(&self) -> Result<(), String> {
        same("an unsettled job", self.unsettled.first(), None)?;
        self.check_jobs()?;
        self.check_indexes()?;
        self.check_timers()?;
        self.check_leases()?;
        self.check_loans()?;
        self.check_lines()?;
        self.durations.check_invariants()?;
        self.scheduler.check_invariants()
    }

    fn check_leases(&self) -> Checked {
        for (id, allocation) in &self.allocations {
            let kept = self.scheduler.lease(*id).ok_or_else(|| format!("{id:?} has no lease"))?;
            let mut rebuilt = self.lease_for(allocation);
            // Only a live job knows its gangs.
            if rebuilt.occupancy.work.is_none() {
                rebuilt.gang = kept.gang;
            }
            same(format_args!("the lease of {id:?}"), kept, &rebuilt)?;
        }
        same("the number of leases", self.scheduler.lease_count(), self.allocations.len())
    }

    fn check_jobs(&self) -> Checked {
        let mut by_job: BTreeMap<JobId, Vec<&Allocation>> = BTreeMap::new();
        for allocation in self.allocations.values() {
            if allocation.live().next().is_some() {
                by_job.entry(allocation.job).or_default().push(allocation);
            }
        }
        for (id, job) in &self.jobs {
            let mut allocations = by_job.remove(id).unwrap_or_default();
            allocations.sort_by_key(|allocation| allocation.id);
            job.check_invariants(&allocations)
                .and_then(|()| self.check_booking(job))
                .map_err(|fault| format!("job {id}: {fault}"))?;
        }
        same("the jobs that are gone but have live attempts", by_job.into_keys().next(), None)
    }

    fn check_indexes(&self) -> Checked {
        let mut attempts = FxHashMap::default();
        for allocation in self.allocations.values() {
            if allocation.attempts.is_empty() {
                return Err(format!("{:?} has no attempt", allocation.id));
            }
            attempts.extend(allocation.attempts.iter().map(|attempt| (attempt.id, allocation.id)));
        }
        same("the attempts", &self.attempts, &attempts)?;

        let mut names = NameIndex::default();
        let mut supersedable = BTreeSet::new();
        let mut awaited = BTreeSet::new();
        for job in self.jobs.values() {
            names.insert(&job.record);
            // A job that is finishing stays listed until a newer one finds it so.
            let is_listed = |entry: &_| self.supersedable.contains(entry);
            supersedable.extend(
                job.supersede_entry()
                    .filter(|entry| job.record.run.verdict.is_none() || is_listed(entry)),
            );
            awaited.extend(job.waits());
        }
        let jobs_that = |is_so: fn(&Job) -> bool| -> BTreeSet<_> {
            self.live_jobs().filter(|job| is_so(job)).map(|job| job.record.id).collect()
        };
        same("the jobs with a hold", &self.holders, &jobs_that(|job| job.hold.is_some()))?;
        same("the jobs that mind nodes", &self.minding_nodes, &jobs_that(Job::minds_every_node))?;
        same("the jobs that were turned down", &self.turned_down, &jobs_that(Job::is_turned_down))?;
        let notifications = self.live_jobs().filter_map(|job| job.record.notification_entry());
        same("the notifications", &self.notifications, &notifications.collect())?;
        same("the names", &self.names, &names)?;
        same("the jobs that can be superseded", &self.supersedable, &supersedable)?;
        same("the jobs that are waited for", &self.awaited, &awaited)
    }

    fn check_timers(&self) -> Checked {
        self.timers.check_invariants()?;
        for (&id, allocation) in &self.allocations {
            let is_watched = self.cluster().is_reachable(&allocation.spot.node);
            let deadline = if is_watched { allocation.deadline() } else { None };
            let timer = self.timers.get(&Owner::Allocation(id));
            same(format_args!("the timer of {id:?}"), timer, deadline)?;
        }
        for (&id, job) in &self.jobs {
            let timer = self.timers.get(&Owner::Job(id));
            let deadline = job.deadline(self.dates.skew());
            // A heartbeat moves a team's deadline and leaves its timer alone.
            if job.plan.team().is_none() {
                same(format_args!("the timer of job {id}"), timer, deadline)?;
            }
        }
        for name in self.cluster().names() {
            let timer = self.timers.get(&Owner::Node(name.clone()));
            same(format_args!("the timer of {name}"), timer, self.cluster().deadline(name))?;
        }
        let is_orphan = |owner: &&Owner| match owner {
            Owner::Job(id) => !self.jobs.contains_key(id),
            Owner::Allocation(id) => !self.allocations.contains_key(id),
            Owner::Node(name) => self.cluster().deadline(name).is_none(),
        };
        same("a timer without an owner", self.timers.owners().find(is_orphan), None)
    }
}
