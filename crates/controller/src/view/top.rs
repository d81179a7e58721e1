//! Who has what, and who waits. Real use is the engine's to measure, and is left blank here.

use std::{cmp::Reverse, collections::BTreeMap};

use ganger_api as api;
use ganger_core::{Core, Dimension, Job, JobState, Time};

use super::{
    amounts::{in_units, resources},
    job::{JobView, holder},
};

const MAX_RUNNING: usize = 1000;
const MAX_WAITING: usize = 100;

pub fn top(core: &Core, now: Time) -> api::Top {
    let (capacity, taken) = core.resources();
    let with_room: Vec<_> = core.jobs_with_room().collect();
    let running = |job: &&Job| api::RunningJob {
        holder: holder(core.dates(), job, core.holding(job, now)),
        uses: BTreeMap::new(),
    };
    let (waiting, waiting_count) = waiting(core, now);
    api::Top {
        at: core.dates().timestamp(now),
        resources: resources(&capacity, &taken),
        is_measured: false,
        gpus: if core.has_shared_nodes() { Vec::new() } else { gpus(core, &with_room) },
        running: with_room.iter().take(MAX_RUNNING).map(running).collect(),
        running_count: with_room.len() as u64,
        waiting,
        waiting_count,
    }
}

fn gpus(core: &Core, with_room: &[&Job]) -> Vec<api::Gpu> {
    let mut holders = BTreeMap::<_, Vec<api::GpuHolder>>::new();
    for job in with_room {
        let mut shares = BTreeMap::<_, u64>::new();
        for allocation in core.allocations_of(job) {
            let amounts = allocation.amounts();
            for position in amounts.devices() {
                let device = (core.place_of(allocation).node, position);
                *shares.entry(device).or_default() += amounts.get(&Dimension::Device(position));
            }
        }
        let record = job.record();
        for (device, share) in shares {
            holders.entry(device).or_default().push(api::GpuHolder {
                job: record.id,
                name: record.name.clone(),
                owner: record.owner.clone(),
                share: in_units(&Dimension::Gpu, share),
            });
        }
    }
    let mut gpus = Vec::new();
    for node in core.nodes() {
        for (position, id) in (0..).zip(node.gpus) {
            gpus.push(api::Gpu {
                holders: holders.remove(&(node.name.clone(), position)).unwrap_or_default(),
                is_busy: node.busy_gpus.contains(&id),
                node: node.name.clone(),
                id,
                reading: api::GpuReading::default(),
            });
        }
    }
    gpus
}

/// The first few pending jobs, and the number of all.
fn waiting(core: &Core, now: Time) -> (Vec<api::WaitingJob>, u64) {
    let is_pending = |job: &&Job| job.record().run.state() == JobState::Pending;
    let mut pending: Vec<_> = core.live_jobs().filter(is_pending).collect();
    let count = pending.len();
    if count > MAX_WAITING {
        let rank = |job: &&Job| (Reverse(job.record().priority), job.record().id);
        pending.select_nth_unstable_by_key(MAX_WAITING, rank);
        pending.truncate(MAX_WAITING);
    }
    let describe = |job| {
        let position = core.queue_position(job, now);
        api::WaitingJob {
            job: JobView::live(job, core, now).summary(),
            place_in_line: position.map(|position| position.place as u64),
            estimated_start: position
                .and_then(|position| position.start)
                .map(|start| core.dates().timestamp(start)),
        }
    };
    let mut waiting: Vec<_> = pending.into_iter().map(describe).collect();
    waiting.sort_by_key(|api::WaitingJob { job, place_in_line, .. }| {
        (place_in_line.is_none(), job.queue.clone(), *place_in_line, job.id)
    });
    (waiting, count as u64)
}
