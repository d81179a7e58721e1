//! Rebuilds the scheduler's indexes from its accounts, leases and nodes, and compares.

use std::collections::{BTreeMap, BTreeSet};

use ganger_spec::{JobId, Name};

use super::{
    Scheduler,
    cluster::{Node, Reach},
    demand::{Account, Demand, Terms, Waiting},
    ids::{QueueId, UserId},
};
use crate::{
    AllocationId, Amounts,
    invariant::{Checked, same},
};

/// Some leases and holds, and what they take.
#[derive(Debug, Default)]
struct Sum {
    leases: BTreeSet<AllocationId>,
    taken: Amounts,
    withheld: Amounts,
    holds: u32,
}

impl Scheduler {
    /// The check holds once every job whose leases have changed has renewed its demand.
    pub fn check_invariants(&self) -> Checked {
        self.check_accounts()?;
        self.check_nodes()?;
        self.check_capacity_indexes()?;
        self.check_queues()
    }

    /// Checks that telling the job's terms and demand again would change nothing.
    pub fn check_demand(&self, job: JobId, terms: &Terms, demand: Demand) -> Checked {
        let account = self.accounts.get(&job).ok_or("it has no account")?;
        let (queue, user) = self.queues.ids.names(account.tenant);
        let Account { snapshot, refuses_eviction, never_evicts, .. } = &**account;
        let kept = Terms {
            queue,
            user,
            snapshot: snapshot.clone(),
            refuses_eviction: *refuses_eviction,
            never_evicts: *never_evicts,
        };
        same("its terms", &kept, terms)?;
        let is_shared = |waiting: &Waiting| self.requests.is_shared(&waiting.request);
        same("its requests being shared", account.waiting.iter().all(is_shared), true)?;
        same("its priority", account.priority, demand.priority)?;
        same("its winding up", account.is_winding_up, demand.is_winding_up)?;
        same("the room it holds", &account.held, &demand.held)?;
        same("its charge", &account.charge, &account.charge_at(demand.stage))?;
        same("its tickets", &account.waiting, &self.issue_tickets(job, demand.wants))
    }

    pub fn lease_count(&self) -> usize {
        self.leases.len()
    }

    fn check_accounts(&self) -> Checked {
        let mut by_job: BTreeMap<JobId, Sum> = BTreeMap::new();
        for (id, lease) in self.leases.iter().filter(|(_, lease)| lease.occupancy.work.is_some()) {
            let sum = by_job.entry(lease.job).or_default();
            sum.leases.insert(*id);
            sum.taken.add(&lease.amounts.without_devices());
        }
        let mut holders = BTreeSet::new();
        for (job, account) in &self.accounts {
            let sum = by_job.remove(job).unwrap_or_default();
            same(
                format_args!("the leases of job {job}"),
                account.leases.iter().copied().collect(),
                sum.leases,
            )?;
            same(format_args!("what job {job} uses"), &account.used, &sum.taken)?;
            same(
                format_args!("the charge of job {job}"),
                &account.charge.amounts,
                &account.amounts(),
            )?;
            if account.held.is_some() {
                holders.insert(*job);
            }
        }
        same("the jobs with work but no account", by_job.into_keys().next(), None)?;
        same("the jobs that hold room", &self.holders, &holders)
    }

    fn check_nodes(&self) -> Checked {
        let mut by_node: BTreeMap<&Name, Sum> = BTreeMap::new();
        for (id, lease) in &self.leases {
            let Some(node) = &lease.node else { continue };
            let sum = by_node.entry(node).or_default();
            sum.leases.insert(*id);
            sum.taken.add(&lease.amounts);
            if lease.occupancy.is_stuck {
                sum.withheld.add(&lease.amounts);
            }
        }
        for held in self.accounts.values().filter_map(|account| account.held.as_ref()) {
            for (node, amounts) in &held.room.0 {
                let sum = by_node.entry(node).or_default();
                sum.taken.add(amounts);
                sum.holds += 1;
            }
        }
        let mut draining = BTreeSet::new();
        for (name, node) in &self.cluster.nodes {
            let sum = by_node.remove(name).unwrap_or_default();
            same(format_args!("the leases on {name}"), &node.allocations, &sum.leases)?;
            same(format_args!("the holds on {name}"), node.holds, sum.holds)?;
            same(format_args!("what is taken on {name}"), &node.taken, &sum.taken)?;
            same(format_args!("what is withheld on {name}"), &node.withheld, &sum.withheld)?;
            if node.cordon.is_some_and(|cordon| cordon.empty_by.is_some()) {
                draining.insert(name.clone());
            }
        }
        same("the unknown nodes that are in use", by_node.into_keys().next(), None)?;
        same("the nodes that are draining", &self.cluster.draining, &draining)?;
        let closed = self.cluster.nodes.iter().filter(|(_, node)| node.is_closed());
        let closed = closed.map(|(name, _)| name.clone()).collect();
        same("the nodes that are closed", &self.cluster.closed, &closed)?;
        self.cluster.warm_nodes.check_invariants()
    }

    fn check_capacity_indexes(&self) -> Checked {
        let cluster = &self.cluster;
        let rooms = |room_of: fn(&Node) -> Option<Amounts>| -> Vec<_> {
            cluster.nodes.iter().filter_map(|(name, node)| Some((name, room_of(node)?))).collect()
        };
        let free = rooms(|node| node.takes_work().then(|| node.left_after(&node.taken)));
        let attainable = rooms(|node| node.takes_work().then(|| node.left_after(&node.withheld)));
        let capacity = rooms(|node| {
            (node.reach != Reach::Lost && node.info.is_some()).then(|| node.capacity.clone())
        });
        for (name, index, rooms) in [
            ("free", &cluster.free, free),
            ("attainable", &cluster.attainable, attainable),
            ("whole", &cluster.capacity, capacity),
        ] {
            index
                .check_invariants(&rooms)
                .map_err(|fault| format!("the {name} capacity: {fault}"))?;
        }
        Ok(())
    }

    fn check_queues(&self) -> Checked {
        let mut rebuilt = self.queues.emptied();
        let mut waiting: BTreeMap<QueueId, Vec<(UserId, &Waiting)>> = BTreeMap::new();
        for account in self.accounts.values() {
            rebuilt.recharge(account.tenant, &Default::default(), &account.charge);
            let own = account.waiting.iter().map(|waiting| (account.tenant.user, waiting));
            waiting.entry(account.tenant.queue).or_default().extend(own);
        }
        for kept in self.queues.all() {
            let name = &kept.spec.name;
            let rebuilt = &rebuilt[kept.id];
            same(
                format_args!("the totals of queue {name}"),
                (&kept.used, kept.jobs, kept.waiting_jobs, &kept.users),
                (&rebuilt.used, rebuilt.jobs, rebuilt.waiting_jobs, &rebuilt.users),
            )?;
            kept.wait_queue
                .check_invariants(&waiting.remove(&kept.id).unwrap_or_default())
                .map_err(|fault| format!("queue {name}: {fault}"))?;
        }
        same("the unknown queues that have jobs", waiting.into_keys().next(), None)
    }
}
