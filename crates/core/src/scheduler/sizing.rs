//! Fits a job to the cluster and to its queue: its defaults, whether it can ever run, and its
//! handicap in line.

use std::sync::Arc;

use ganger_spec::{JobId, Milli, Order, QueueSpec, Span, TaskIx, TaskSpec};
use rustc_hash::FxHashSet;

use super::{
    ask::{Ask, Portion, Room},
    hold::Party,
    layout::Trial,
    queues::named,
};
use crate::{Amounts, Cause, Core, Dimension, Job, NewJob, Plan, Rerun, SavedJob};

/// The default cpu is scaled in thousandths.
const FULL_SCALE: u64 = 1000;
/// A job that takes the whole cluster goes back in line by this many times its expected length,
/// and a smaller one by the square root of its share of that. Short work then seldom waits for
/// long work, and long work waits a little longer in proportion.
const HANDICAP_FACTOR: f64 = 30.0;
/// So that nothing starves.
const LONGEST_HANDICAP: Span = Span::secs(2 * 86_400);
/// Work shorter than this keeps its order of arrival.
const SHORT: Span = Span::secs(60);

/// `default_cpu` turns the usual default into the one to use.
fn request(task: &TaskSpec, queue: &QueueSpec, default_cpu: impl Fn(u64) -> u64) -> Amounts {
    let mut request: Amounts = named(&task.resources).collect();
    let gpus = task.resources.gpu.filter(|gpu| gpu.0 > 0);
    let for_gpus =
        |each: u64| Some((u128::from(each) * u128::from(gpus?.0) / 1000).min(1 << 50) as u64);
    if task.resources.cpu.is_none() {
        let usual = if task.sidecar { Milli(100) } else { Milli::ONE };
        request.set(
            &Dimension::Cpu,
            default_cpu(queue.per_gpu.cpu.and_then(|it| for_gpus(it.0)).unwrap_or(usual.0)),
        );
    }
    if task.resources.memory.is_none() {
        request.set(
            &Dimension::Memory,
            queue.per_gpu.memory.and_then(|it| for_gpus(it.0)).unwrap_or(0),
        );
    }
    request
}

impl Job {
    /// `requests` are by shape. The caller adds siblings.
    pub(super) fn portions(&self, party: &Party, requests: &[Amounts]) -> Vec<Portion> {
        let portion = |&(task, count): &(TaskIx, u32)| {
            let mut placement = self.plan.task(task).placement.clone();
            placement.avoid.extend(self.shunned(task).cloned());
            Portion {
                each: requests[self.plan.shape(task).0].clone(),
                count,
                placement,
                siblings: Vec::new(),
            }
        };
        party.iter().map(portion).collect()
    }

    pub(super) fn hold_ask(&self, seats: &Party, requests: &[Amounts], credit: Room) -> Ask {
        let steps = self.steps().iter().map(|step| self.portions(step, requests)).collect();
        Ask::new(self.portions(seats, requests), steps, credit)
    }

    /// Everything that the job will have to ask for, each with a task to name it by.
    fn needs<'a>(&'a self, requests: &'a [Amounts]) -> impl Iterator<Item = (TaskIx, Ask)> {
        let mut gangs_seen = FxHashSet::default();
        let open =
            self.plan.shapes().filter(|task| self.unsettled_by_shape[self.plan.shape(*task).0] > 0);
        let alone = open.filter_map(move |task| match self.plan.gang(task) {
            None => Some((task, vec![(task, 1)])),
            Some(members) => gangs_seen.insert(members[0]).then(|| (task, self.quorums(members))),
        });
        let alone = alone.map(|(task, party)| {
            (task, Ask::new(self.portions(&party, requests), Vec::new(), Room::default()))
        });
        alone.chain(
            self.stages()
                .map(|seats| (seats[0].0, self.hold_ask(&seats, requests, Room::default()))),
        )
    }
}

impl Core {
    fn fits_capacity(&self, ask: &Ask) -> bool {
        Trial::new(&self.cluster, &self.cluster.capacity).lay_out(ask).is_some()
    }

    /// Why no node, or set of nodes, could ever serve the ask.
    pub(super) fn unfit(&self, job: &Job, task: TaskIx, ask: &Ask) -> Option<Cause> {
        if self.cluster.capacity.len() == 0 || self.fits_capacity(ask) {
            return None;
        }
        let name = job.plan.task_name(task);
        let what = match ask.all_portions().map(|portion| portion.count).sum() {
            1 => name.to_string(),
            _ if job.plan.is_helper(task) => format!("{name}, with the tasks that run beside it,"),
            _ => format!("the gang of {name}"),
        };
        let labels: Vec<_> = ask
            .all_portions()
            .flat_map(|it| &it.placement.selector)
            .map(|(label, value)| format!("{label}={value}"))
            .collect();
        let what =
            if labels.is_empty() { what } else { format!("{what} (on {})", labels.join(", ")) };
        let shortage =
            Trial::new(&self.cluster, &self.cluster.capacity).shortages(ask).into_iter().next();
        let may_shrink = !self.cluster.has_shared_nodes
            && ask.all_portions().all(|portion| portion.placement.avoid.is_empty());
        Some(Cause::Unfit { what, shortage, may_shrink })
    }

    /// Fails if the job could never run on these machines. An orchestrator's nodes come and go, so
    /// there every job may yet fit. `new_queues` are about to be applied.
    pub fn check_fit(&self, plan: &Arc<Plan>, new_queues: &[QueueSpec]) -> Result<(), Cause> {
        let (plan, name) = (Arc::clone(plan), plan.spec().name.clone());
        // Who owns a job has no bearing on its size.
        let new =
            NewJob { plan, namespace: name.clone(), owner: name, key: None, after: Vec::new() };
        let record = self.first_record(JobId::default(), &new);
        let (after, tasks, todos, parked, hold, seats) = Default::default();
        let run = SavedJob { record, plan: new.plan, after, tasks, todos, parked, hold, seats };
        self.check_run_fit(run, new_queues)
    }

    /// Likewise, for what a retry has left to do.
    pub fn check_rerun_fit(&self, rerun: &Rerun) -> Result<(), Cause> {
        self.check_run_fit(rerun.0.clone(), &[])
    }

    fn check_run_fit(&self, run: SavedJob, new_queues: &[QueueSpec]) -> Result<(), Cause> {
        let new_queue = new_queues.iter().rfind(|queue| queue.name == run.record.queue);
        match new_queue.or(self.queue_spec(&run.record.queue)) {
            Some(queue) if !self.cluster.has_shared_nodes => {
                self.unfit_at_least(&Job::restore(run), queue).map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }

    /// Why the job does not fit even when its default cpu has shrunk to nothing.
    fn unfit_at_least(&self, job: &Job, queue: &QueueSpec) -> Option<Cause> {
        let least: Vec<_> =
            job.plan.shapes().map(|task| request(job.plan.task(task), queue, |_| 0)).collect();
        job.needs(&least).find_map(|(task, ask)| self.unfit(job, task, &ask))
    }

    /// Returns why the job can never run, if that is so.
    pub(crate) fn size_up(&mut self, id: JobId) -> Option<Cause> {
        let job = &self.jobs[&id];
        let (name, total) = (&job.record.queue, &self.cluster.capacity.total);
        let queue = &self.queues.0[name].spec;
        let requests = |default_cpu: &dyn Fn(u64) -> u64| -> Vec<Amounts> {
            job.plan.shapes().map(|task| request(job.plan.task(task), queue, default_cpu)).collect()
        };
        let scaled = |scale: u64| requests(&|cpu| cpu * scale / FULL_SCALE);
        let cpu_ceiling = self
            .queues
            .lineage(name)
            .flat_map(|it| [it.spec.ceiling.cpu, it.spec.ceiling_per_user.cpu])
            .flatten()
            .map(|it| it.0)
            .min();
        // A ceiling of no cpu means that nothing runs, not that everything runs without any.
        let cpu_ceiling = cpu_ceiling.filter(|most| *most > 0).unwrap_or(u64::MAX);
        let fits = |requests: &[Amounts]| {
            job.needs(requests).all(|(_, ask)| {
                self.fits_capacity(&ask) && ask.total.get(&Dimension::Cpu) <= cpu_ceiling
            })
        };

        // The default shrinks as far as it must for the job to run at all.
        let (mut together, mut unfit, mut has_shrunk) = (scaled(FULL_SCALE), None, false);
        if !fits(&together) {
            if fits(&scaled(0)) {
                let scales: Vec<_> = (1..FULL_SCALE).collect();
                together = scaled(scales.partition_point(|scale| fits(&scaled(*scale))) as u64);
                has_shrunk = true;
            } else {
                unfit = self.unfit_at_least(job, queue);
            }
        }
        let most_cpu = self.cluster.capacity.most(&Dimension::Cpu).min(cpu_ceiling);
        let mut alone =
            if has_shrunk { requests(&|cpu| cpu.min(most_cpu)) } else { together.clone() };
        for (shape, task) in job.plan.shapes().enumerate().filter(|_| has_shrunk) {
            let ask = Ask::new(job.portions(&vec![(task, 1)], &alone), Vec::new(), Room::default());
            if job.plan.gang(task).is_some() || !self.fits_capacity(&ask) {
                alone[shape] = together[shape].clone();
            }
        }

        let path = job.tasks.iter().map(|task| task.path).max().unwrap_or_default();
        let is_known = job.plan.tasks().any(|task| job.expected(task).is_some());
        let handicap = if queue.order == Order::ShortFirst && is_known && path > SHORT {
            let share = job.needs(&together).map(|(_, ask)| ask.total.dominant_share(total)).max();
            let share = (share.unwrap_or(0) as f64 / Amounts::WHOLE as f64).min(1.0);
            let micros =
                HANDICAP_FACTOR * (path.as_micros() - SHORT.as_micros()) as f64 * share.sqrt();
            Span::micros(micros as u64).min(LONGEST_HANDICAP)
        } else {
            Span::ZERO
        };

        self.unsettled.insert(id);
        let booking = &mut self.jobs.get_mut(&id).expect("a live job").booking;
        (booking.together, booking.alone) = (together, alone);
        (booking.has_shrunk, booking.handicap) = (has_shrunk, handicap);
        unfit
    }

    pub(crate) fn size_up_all(&mut self) {
        self.cluster.has_resized = false;
        self.cluster.has_gained = true;
        for id in self.jobs.keys().copied().collect::<Vec<_>>() {
            self.size_up(id);
        }
        self.settle();
    }
}
