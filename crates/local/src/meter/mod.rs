//! Measuring what running attempts really use.
//!
//! The keepers take no part in it. Their journals say which attempt each runs, and the rest comes
//! from `/proc`, cgroups and the GPUs' driver. So it works for keepers of any release.

mod attempts;
mod idleness;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::MetadataExt,
    sync::{Mutex, MutexGuard},
    thread,
    time::{Duration, Instant},
};

use ganger_api::{GpuProcess, GpuReading};
use ganger_engine::{AttemptId, Effect, JobUse, Measurement, Report};
use ganger_linux::Account;
use ganger_spec::JobId;

use self::{
    attempts::RunningAttempts,
    idleness::{DeviceSample, GpuHolders},
};
use crate::{container, gpu::Gpus, process::Stat, protocol::KeeperDir};

/// How often real GPUs are looked at.
pub const GPU_INTERVAL: Duration = Duration::from_secs(3);
/// The kernel counts processor time in hundredths of a second, so a shorter time would be coarse.
const CPU_WINDOW: Duration = Duration::from_millis(500);

/// Measures the machine when asked, and keeps count of what attempts make of their GPUs.
pub struct MachineMeter {
    keepers: KeeperDir,
    gpus: Gpus,
    noted: Mutex<Noted>,
}

/// What has been learned from the attempts' starts, which a new engine is sent again.
#[derive(Default)]
struct Noted {
    holders: GpuHolders,
    /// The attempts whose containers do not descend from their keepers.
    untraceable: BTreeSet<AttemptId>,
}

impl MachineMeter {
    pub fn new(keepers: KeeperDir, gpus: Gpus) -> Self {
        Self { keepers, gpus, noted: Mutex::default() }
    }

    pub fn note(&self, effects: &[Effect]) {
        let mut noted = self.noted();
        for effect in effects {
            match effect {
                Effect::Start(start) => {
                    noted.holders.add(start.attempt, &start.devices);
                    if let Some(runtime) = &start.plan.submission.runtime
                        && !container::is_podman(runtime)
                        && start.plan.task(start.task).has_image()
                    {
                        noted.untraceable.insert(start.attempt);
                    }
                }
                Effect::Forget(attempt) => {
                    noted.holders.remove(*attempt);
                    noted.untraceable.remove(attempt);
                }
                _ => {}
            }
        }
    }

    /// Takes one more sample of each reserved GPU, and gives a report for each running attempt that
    /// has any. It must be called once in each [`GPU_INTERVAL`].
    pub fn sample_gpus(&self) -> Vec<Report> {
        let reserved = self.noted().holders.devices();
        if reserved.is_empty() {
            return Vec::new();
        }
        let running = RunningAttempts::find(&self.keepers);
        let mut samples = BTreeMap::new();
        for id in reserved {
            if let Some(reading) = self.gpus.read(&id) {
                samples.insert(id, DeviceSample::new(&reading, &running));
            }
        }
        self.noted().holders.count(&samples, &running.ids(), GPU_INTERVAL.into())
    }

    /// Blocks for [`CPU_WINDOW`], if anything runs.
    pub fn measure(&self) -> Measurement {
        let running = RunningAttempts::find(&self.keepers);
        let jobs = self.measure_jobs(&running);
        let mut gpus = BTreeMap::new();
        for id in self.gpus.devices.ids() {
            if let Some(reading) = self.measure_gpu(&id, &running) {
                gpus.insert(id, reading);
            }
        }
        Measurement { jobs, gpus }
    }

    fn measure_jobs(&self, running: &RunningAttempts) -> BTreeMap<JobId, JobUse> {
        let mut jobs = BTreeMap::<_, JobUse>::new();
        if running.is_empty() {
            return jobs;
        }
        let began = Instant::now();
        let before = running.trees();
        thread::sleep(CPU_WINDOW);
        let window = began.elapsed();
        let after = running.trees();
        for (earlier, tree) in before.iter().zip(&after) {
            let spent = tree.total_time.saturating_sub(earlier.total_time);
            let used = jobs.entry(tree.attempt.job).or_default();
            used.cpu += spent.div_duration_f64(window);
            used.memory.0 += tree.memory().0;
        }
        let noted = self.noted();
        for tree in after.iter().filter(|tree| noted.untraceable.contains(&tree.attempt.id)) {
            jobs.remove(&tree.attempt.job);
        }
        jobs
    }

    fn measure_gpu(&self, id: &str, running: &RunningAttempts) -> Option<GpuReading> {
        let reading = self.gpus.read(id)?;
        let sample = DeviceSample::new(&reading, running);
        let idle_for = self.noted().holders.idle_for(id, &sample, &running.ids());
        let mut processes = Vec::new();
        for process in reading.processes.unwrap_or_default() {
            processes.push(GpuProcess {
                pid: process.pid,
                job: running.of_process(process.pid).map(|attempt| attempt.job),
                user: user_of(process.pid),
                program: Stat::read(process.pid.cast_signed()).map(|stat| stat.name),
                memory_bytes: process.memory.map(|memory| memory.0),
            });
        }
        Some(GpuReading {
            model: reading.model,
            utilization_percent: reading.percent,
            memory_used_bytes: reading.memory_used.map(|memory| memory.0),
            memory_total_bytes: reading.memory_total.map(|memory| memory.0),
            idle_seconds: idle_for.map(|span| span.as_secs_f64()),
            processes,
        })
    }

    fn noted(&self) -> MutexGuard<'_, Noted> {
        self.noted.lock().expect("nothing panics under this lock")
    }
}

/// The name of the account that a process runs as, or its uid if it has none.
fn user_of(pid: u32) -> Option<String> {
    let uid = fs::metadata(format!("/proc/{pid}")).ok()?.uid();
    Some(Account::of_uid(uid).map_or_else(|_| uid.to_string(), |account| account.name))
}
