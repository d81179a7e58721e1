//! Fits a job to the cluster and to its queue: its defaults, whether it can ever run, and its
//! order delay.

use std::sync::Arc;

use ganger_spec::{JobId, Name, Placement, QueueSpec, Span, TaskIx};
use rustc_hash::FxHashSet;

use super::{
    booking::{ByShape, Shrunk},
    hold::Party,
};
use crate::{
    Amounts, Cause, Core, Dimension, Job, JobRecord, NewJob, Plan, Rerun, Run, SavedJob,
    plan::Demand,
    scheduler::{Capacity, Portion, Request, Resize},
};

/// The default cpu is scaled in thousandths.
const FULL_SCALE: u64 = 1000;

/// The amounts of each of the job's shapes, with the queue's defaults filled in. `default_cpu`
/// turns the usual default into the one to use.
pub(super) fn amounts_by_shape(
    job: &Job,
    queue: &QueueSpec,
    default_cpu: impl Fn(u64) -> u64,
) -> ByShape {
    let with_defaults = |demand: &Demand| {
        let mut amounts = demand.amounts.clone();
        let gpus = amounts.get(&Dimension::Gpu);
        let for_gpus = |each: u64| (u128::from(each) * u128::from(gpus) / 1000).min(1 << 50) as u64;
        if let Some(usual) = demand.default_cpu {
            let cpu = match queue.per_gpu.cpu {
                Some(each) if gpus > 0 => for_gpus(each.0),
                _ => usual.0,
            };
            amounts.set(&Dimension::Cpu, default_cpu(cpu));
        }
        if demand.has_default_memory {
            let memory = match queue.per_gpu.memory {
                Some(each) if gpus > 0 => for_gpus(each.0),
                _ => job.record.run.granted.default_memory.unwrap_or_default().0,
            };
            amounts.set(&Dimension::Memory, memory);
        }
        amounts
    };
    let mut by_shape: ByShape = job.plan.demands().iter().map(with_defaults).collect();
    for size in &job.record.run.learned_sizes {
        by_shape[job.plan.shape(size.task).0] = size.amounts.clone();
    }
    job.add_growth_of_tasks(&mut by_shape);
    by_shape
}

impl Job {
    /// What a party requests, without its siblings. `by_shape` has the amounts of each shape.
    pub(super) fn portions(&self, party: &Party, by_shape: &[Amounts]) -> Vec<Portion> {
        let portion = |&(task, count): &(TaskIx, u32)| {
            let mut placement = self.plan.placement(task).clone();
            placement.avoid.extend(self.avoided_nodes(task).cloned());
            if let Some(size) = self.learned_size(task) {
                placement.tolerate.extend_from_slice(&size.tolerate);
            }
            Portion {
                each: by_shape[self.plan.shape(task).0].clone(),
                count,
                placement,
                siblings: Vec::new(),
            }
        };
        party.iter().map(portion).collect()
    }

    pub(super) fn hold_request(
        &self,
        helpers: &Party,
        by_shape: &[Amounts],
        credit: Capacity,
    ) -> Request {
        let workers = self.workers().iter().map(|worker| self.portions(worker, by_shape)).collect();
        Request::new(self.portions(helpers, by_shape), workers, credit)
    }

    /// Whether any node's coming or going could change how far its default cpu must shrink.
    pub(crate) fn minds_every_node(&self) -> bool {
        let is_particular = |task| {
            self.plan.gang(task).is_some() || *self.plan.placement(task) != Placement::default()
        };
        self.plan.demands().iter().any(|shape| shape.default_cpu.is_some())
            && (!self.plan.stages().is_empty() || self.plan.shapes().any(is_particular))
    }

    /// Everything that the job will have to ask for, each with a task to name it by.
    pub(super) fn needs<'a>(
        &'a self,
        by_shape: &'a [Amounts],
    ) -> impl Iterator<Item = (TaskIx, Request)> {
        let mut gangs_seen = FxHashSet::default();
        let open = self
            .plan
            .shapes()
            .filter(|task| self.unsettled_by_shape[self.plan.shape(*task).0].tasks > 0);
        let alone = open.filter_map(move |task| match self.plan.gang(task) {
            None => Some((task, vec![(task, 1)])),
            Some(members) => gangs_seen.insert(members[0]).then(|| (task, self.quorums(members))),
        });
        let alone = alone.map(|(task, party)| {
            (task, Request::new(self.portions(&party, by_shape), Vec::new(), Capacity::default()))
        });
        alone.chain(self.stages().map(|helpers| {
            (helpers[0].0, self.hold_request(&helpers, by_shape, Capacity::default()))
        }))
    }
}

impl Core {
    /// Why no node, or set of nodes, could ever serve the request.
    pub(super) fn unfit(&self, job: &Job, task: TaskIx, request: &Request) -> Option<Cause> {
        if !self.cluster().has_nodes() || self.cluster().could_fit(request) {
            return None;
        }
        let name = job.plan.task_name(task);
        let what = match request.all_portions().map(|portion| portion.count).sum() {
            1 => name.to_string(),
            _ if job.plan.is_helper(task) => format!("{name}, with the tasks that run beside it,"),
            _ => format!("the gang of {name}"),
        };
        let labels: Vec<_> = request
            .all_portions()
            .flat_map(|portion| &portion.placement.selector)
            .map(|(label, value)| format!("{label}={value}"))
            .collect();
        let what =
            if labels.is_empty() { what } else { format!("{what} (on {})", labels.join(", ")) };
        let shortage = self.cluster().shortage(request);
        if self.cluster().has_shared_nodes() {
            let taint = self.cluster().taint_in_the_way(request);
            return Some(Cause::NoNodeFits { what, shortage, taint });
        }
        let may_shrink = request.all_portions().all(|portion| portion.placement.avoid.is_empty());
        Some(Cause::Unfit { what, shortage, may_shrink })
    }

    /// Fails if the job could never run on these machines. An orchestrator's nodes come and go, so
    /// there every job may yet fit. `new_queues` are about to be applied.
    pub fn check_fit(&self, plan: &Arc<Plan>, new_queues: &[QueueSpec]) -> Result<(), Cause> {
        let name = plan.header().name.clone();
        // Who owns a job has no bearing on its size.
        let new = NewJob {
            plan: Arc::clone(plan),
            namespace: name.clone(),
            owner: name,
            key: None,
            after: Vec::new(),
        };
        let record = self.first_record(JobId::default(), &new);
        self.check_run_fit(SavedJob::fresh(record, new.plan, Vec::new()), new_queues)
    }

    /// Fails if what a retry has left to do could never run on these machines.
    pub fn check_rerun_fit(&self, rerun: &Rerun) -> Result<(), Cause> {
        self.check_run_fit(rerun.saved.clone(), &[])
    }

    /// Fails if the job could never run in this queue with another plan.
    pub(crate) fn check_fit_with(
        &self,
        job: &Job,
        plan: &Arc<Plan>,
        queue: &Name,
    ) -> Result<(), Cause> {
        let record = JobRecord { queue: queue.clone(), run: Run::default(), ..job.record.clone() };
        self.check_run_fit(SavedJob::fresh(record, Arc::clone(plan), Vec::new()), &[])
    }

    fn check_run_fit(&self, mut run: SavedJob, new_queues: &[QueueSpec]) -> Result<(), Cause> {
        let new_queue = new_queues.iter().rfind(|queue| queue.name == run.record.queue);
        match new_queue.or(self.queue_spec(&run.record.queue)) {
            Some(queue) if !self.cluster().has_shared_nodes() => {
                run.record.run.granted.default_memory =
                    self.default_memory(&queue.name, new_queues);
                self.unfit_at_least(&Job::restore(run), queue).map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }

    /// Why the job does not fit even when its default cpu has shrunk to nothing.
    fn unfit_at_least(&self, job: &Job, queue: &QueueSpec) -> Option<Cause> {
        let least = amounts_by_shape(job, queue, |_| 0);
        job.needs(&least).find_map(|(task, request)| self.unfit(job, task, &request))
    }

    /// Works out the job's defaults and its order delay. Returns why the job can never run, if that is
    /// so.
    pub(crate) fn size_up(&mut self, id: JobId) -> Option<Cause> {
        self.trim_growth(id);
        let job = &self.jobs[&id];
        let name = &job.record.queue;
        let queue = self.queue_spec(name).expect("a live job's queue exists");
        let scaled = |scale: u64| amounts_by_shape(job, queue, |cpu| cpu * scale / FULL_SCALE);
        let cpu_ceiling = self.scheduler.cpu_ceiling(name);
        // A ceiling of no cpu means that nothing runs, not that everything runs without any.
        let cpu_ceiling = cpu_ceiling.filter(|most| *most > 0).unwrap_or(u64::MAX);
        let fits = |by_shape: &[Amounts]| {
            job.needs(by_shape).all(|(_, request)| {
                self.cluster().could_fit(&request)
                    && request.total.get(&Dimension::Cpu) <= cpu_ceiling
            })
        };

        // The default shrinks as far as it must for the job to run at all.
        let mut together = scaled(FULL_SCALE);
        let mut unfit = None;
        let mut has_shrunk = false;
        if !fits(&together) {
            if fits(&scaled(0)) {
                let scales: Vec<_> = (1..FULL_SCALE).collect();
                together = scaled(scales.partition_point(|scale| fits(&scaled(*scale))) as u64);
                has_shrunk = true;
            } else {
                unfit = self.unfit_at_least(job, queue);
            }
        }
        let shrunk = has_shrunk.then(|| {
            Box::new(Shrunk { alone: self.amounts_alone(job, queue, &together, cpu_ceiling) })
        });
        let order_delay = self.order_delay(job, &together);
        if job.minds_every_node() {
            self.minding_nodes.insert(id);
        }

        self.unsettled.insert(id);
        let booking = &mut self.jobs.get_mut(&id).expect("a live job").booking;
        booking.together = together;
        booking.shrunk = shrunk;
        booking.order_delay = order_delay;
        unfit
    }

    /// A default that had to shrink for a hold or a gang need not for a replica that runs alone.
    fn amounts_alone(
        &self,
        job: &Job,
        queue: &QueueSpec,
        together: &[Amounts],
        cpu_ceiling: u64,
    ) -> ByShape {
        let most_cpu = self.cluster().most(&Dimension::Cpu).min(cpu_ceiling);
        let mut alone = amounts_by_shape(job, queue, |cpu| cpu.min(most_cpu));
        for (shape, task) in job.plan.shapes().enumerate() {
            let request =
                Request::new(job.portions(&[(task, 1)], &alone), Vec::new(), Capacity::default());
            if job.plan.gang(task).is_some() || !self.cluster().could_fit(&request) {
                alone[shape] = together[shape].clone();
            }
        }
        alone
    }

    fn order_delay(&self, job: &Job, by_shape: &[Amounts]) -> Span {
        let requests = job.needs(by_shape).map(|(_, request)| request);
        self.scheduler.order_delay(&job.record.queue, job.length_for_order(), requests)
    }

    /// Fits those jobs to the cluster again for which its changes may make a difference.
    pub(super) fn follow_resize(&mut self) {
        match self.scheduler.take_resize() {
            Some(Resize::Major) => self.size_up_all(),
            Some(Resize::Minor) => {
                for id in self.minding_nodes.clone() {
                    self.size_up(id);
                }
                self.settle();
            }
            None => {}
        }
    }

    pub(crate) fn size_up_all(&mut self) {
        self.scheduler.rescale();
        for id in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.size_up(id);
        }
        self.settle();
    }
}
