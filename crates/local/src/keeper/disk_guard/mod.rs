//! Stopping a job that is filling one of the server's disks, or its owner's quota.

mod activity;
mod gauge;
mod growth;

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use ganger_engine::Exit;
use ganger_linux::disk::{Resource, Space, Supply};
use ganger_spec::{Bytes, JobId};

pub use self::gauge::AttemptState;
use self::{
    gauge::{Blame, Gauge},
    growth::{Baseline, JobUsage},
};
use super::context::KeeperContext;
use crate::{
    disk::{Ballast, QuotaMeter},
    protocol::Template,
    state::StateDirs,
};

/// Checks come often enough that a job which writes this fast is seen before the reserve.
const BYTES_PER_SECOND: u64 = 4 << 30;
const INODES_PER_SECOND: u64 = 200_000;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_secs(30);
/// A quota protects nothing from failing, so it can be overshot by what a second allows.
const QUOTA_INTERVAL: Duration = Duration::from_secs(1);
/// Time for other keepers to stop their share of the filling, which would take the ballast too.
const RELEASE_DELAY: Duration = Duration::from_millis(250);

/// A keeper's watch over the disks, while it has an attempt.
///
/// Each keeper judges its own job, so this needs no server and wakes none. A check is one
/// `statvfs` for each disk. Only when a supply is low does the keeper look for what its job has
/// added since there was plenty, and [`Gauge`] decides whether that makes the job the culprit.
pub struct DiskGuard {
    disks: Vec<Disk>,
    quota: Gauge,
    job: Option<JobId>,
    check_at: Instant,
}

/// A file system that holds the state folder, the logs, or both.
struct Disk {
    folder: PathBuf,
    device: u64,
    ballast: Ballast,
    bytes: Gauge,
    inodes: Gauge,
}

impl DiskGuard {
    pub fn new(dirs: &StateDirs) -> Self {
        let mut disks: Vec<Disk> = Vec::new();
        for folder in [dirs.run_dir(), dirs.log_dir()] {
            let Ok(device) = fs::metadata(folder).map(|folder| folder.dev()) else { continue };
            if disks.iter().all(|disk| disk.device != device) {
                disks.push(Disk::new(folder, device));
            }
        }
        Self { disks, quota: Gauge::strict(), job: None, check_at: Instant::now() }
    }

    /// When [`Self::check`] is next due, if an attempt runs.
    pub fn deadline(&self) -> Instant {
        self.check_at
    }

    /// Takes the baseline before the attempt's first process, so that the job is blamed for nothing
    /// older.
    pub fn before_attempt(&mut self, template: &Template, context: &KeeperContext, now: Instant) {
        if self.job.replace(template.job) == Some(template.job) {
            return;
        }
        context.copied.take();
        let is_ample = self.check_at > now + SHORTEST_INTERVAL && template.disk_quota.is_none();
        let gauges = self.disks.iter_mut().flat_map(|disk| [&mut disk.bytes, &mut disk.inodes]);
        for gauge in gauges.chain([&mut self.quota]) {
            if is_ample { gauge.begin_job() } else { gauge.reset() }
        }
        if !is_ample {
            self.check(template, context, AttemptState::Running, now);
        }
    }

    /// Releases the ballast after a failure, which a full disk may have caused. This comes before
    /// the failure is reported, so that the server has the room to store that.
    pub fn make_room(&self) {
        for disk in &self.disks {
            if Space::of(&disk.folder).is_ok_and(|space| disk.ballast.is_needed(space)) {
                thread::sleep(RELEASE_DELAY);
                // Nothing more can be done for a disk on which even this fails.
                let _ = Space::of(&disk.folder).and_then(|space| disk.ballast.release(space));
            }
        }
    }

    /// Returns how the attempt ends, if its job must be stopped.
    pub fn check(
        &mut self,
        template: &Template,
        context: &KeeperContext,
        state: AttemptState,
        now: Instant,
    ) -> Option<Exit> {
        let usage = JobUsage::new(template, context);
        let mut interval = LONGEST_INTERVAL;
        let mut exit = None;
        for disk in &mut self.disks {
            let Ok(space) = Space::of(&disk.folder) else { continue };
            interval = interval.min(time_to_fill(space));
            if self.check_at <= now || state == AttemptState::Running {
                // A file system that cannot set blocks aside has to do without.
                let _ = disk.ballast.replenish(space);
            }
            exit = exit.or(disk.check(space, &usage, state, now));
        }
        if let Some(quota) = template.disk_quota {
            interval = interval.min(QUOTA_INTERVAL);
            exit = exit.or(self.check_quota(quota, &usage, state, now));
        }
        let next = now + interval.max(SHORTEST_INTERVAL);
        self.check_at = if self.check_at <= now { next } else { next.min(self.check_at) };
        exit
    }

    fn check_quota(
        &mut self,
        quota: Bytes,
        usage: &JobUsage,
        state: AttemptState,
        now: Instant,
    ) -> Option<Exit> {
        let owner = usage.template.run_as.as_ref()?;
        let dirs = &usage.context.dirs;
        let meter = QuotaMeter::new(owner, dirs.run_dir(), dirs.log_dir());
        let used = meter.count_log(usage.template.job).and_then(|()| meter.used()).ok()?;
        // The quota is treated as a disk whose reserve begins where the quota ends.
        let reserve = quota.0 / 8;
        let total = quota.0.saturating_add(reserve);
        let supply = Supply { total, used: used.0, free: total.saturating_sub(used.0), reserve };
        let growth = |baseline: &Baseline| usage.stored_since(baseline);
        let Blame::Culprit { added } = self.quota.read(supply, usage, growth, state, now) else {
            return None;
        };
        let added = Bytes(added).rough();
        let used = used.rough();
        let name = &owner.name;
        let cause = format!("it added {added}, and {name} now keeps {used} of the {quota} allowed");
        Some(Exit::OverDiskQuota(cause))
    }
}

impl Disk {
    fn new(folder: &Path, device: u64) -> Self {
        Self {
            folder: folder.into(),
            device,
            ballast: Ballast::within(folder),
            bytes: Gauge::default(),
            inodes: Gauge::default(),
        }
    }

    fn check(
        &mut self,
        space: Space,
        usage: &JobUsage,
        state: AttemptState,
        now: Instant,
    ) -> Option<Exit> {
        for (resource, gauge) in
            [(Resource::Bytes, &mut self.bytes), (Resource::Inodes, &mut self.inodes)]
        {
            let Some(supply) = space.supply(resource) else { continue };
            let growth = |baseline: &Baseline| {
                usage.added_since(baseline, resource, self.device, &self.folder)
            };
            let blame = match gauge.read(supply, usage, growth, state, now) {
                Blame::Innocent if state == AttemptState::Failed && resource == Resource::Bytes => {
                    gauge.judge_failure(supply, |start| usage.written_since(start, &self.folder))
                }
                blame => blame,
            };
            if let Blame::Culprit { added } = blame {
                return Some(Exit::DiskFull(describe(resource, added, supply, &self.folder)));
            }
        }
        None
    }
}

fn describe(resource: Resource, added: u64, supply: Supply, folder: &Path) -> String {
    let [added, free, reserve] =
        [added, supply.free, supply.reserve].map(|amount| match resource {
            Resource::Bytes => Bytes(amount).rough(),
            Resource::Inodes => format!("{amount} inodes"),
        });
    format!(
        "it took {added} and left {free} free, where the server keeps {reserve} in reserve, on \
         the disk of {}",
        folder.display()
    )
}

/// The least time in which a job could bring the disk close to its reserve.
fn time_to_fill(space: Space) -> Duration {
    let time = |supply: Option<Supply>, per_second: u64| match supply {
        Some(supply) => {
            let ahead = supply.room().saturating_sub(supply.reserve);
            Duration::from_millis(ahead / (per_second / 1000))
        }
        None => LONGEST_INTERVAL,
    };
    time(space.bytes, BYTES_PER_SECOND).min(time(space.inodes, INODES_PER_SECOND))
}
