//! Finding out how much a job has added to a disk.
//!
//! Linux does not say who wrote a file, so the evidence is of two kinds. A new file in one of the
//! job's own folders, or one that its processes have open for writing, is the job's. Any other
//! file that has changed there or in the working folder, which others may share, is the job's only
//! as far as the kernel saw the job's processes do that much work, and never while another process
//! has it open for writing.

use std::{
    cell::OnceCell,
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use ganger_archive::ArchiveStore;
use ganger_engine::log;
use ganger_linux::disk::{Resource, Walk, allocated};
use rustc_hash::FxHashSet;

use super::{
    super::context::KeeperContext,
    activity::{Activity, files_being_written, files_that_others_write},
};
use crate::{protocol::Template, state::checkpoints};

/// Files are stamped by a clock that lags by up to one tick of the kernel.
const STAMP_LAG: Duration = Duration::from_millis(10);
/// A working folder can be a whole home, which is not searched to its end.
const MAX_ENTRIES: usize = 200_000;
/// Tasks that write less than this cannot matter, so their working folder is not searched.
const NEGLIGIBLE_BYTES: u64 = 64 << 10;

/// The state of a job from which its growth is counted.
#[derive(Debug, Clone, Copy)]
pub struct Baseline {
    time: SystemTime,
    activity: Activity,
    log_bytes: u64,
    copied_bytes: u64,
}

impl Baseline {
    /// Makes the last job's baseline serve for the next, with no look at the machine.
    pub fn begin_job(&mut self) {
        self.time = SystemTime::now();
        self.log_bytes = 0;
        self.copied_bytes = 0;
    }
}

/// One look at what the keeper's present job has put on the disks.
pub struct JobUsage<'a> {
    pub template: &'a Template,
    pub context: &'a KeeperContext,
    activity: OnceCell<Activity>,
}

/// How much of one resource the files that changed after a baseline take.
struct Tally {
    resource: Resource,
    since: SystemTime,
    seen: FxHashSet<(u64, u64)>,
    certain: u64,
    possible: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    JobsOwn,
    Shared,
}

impl<'a> JobUsage<'a> {
    pub fn new(template: &'a Template, context: &'a KeeperContext) -> Self {
        Self { template, context, activity: OnceCell::new() }
    }

    pub fn baseline(&self) -> Baseline {
        let log_bytes = self.log().as_ref().map_or(0, allocated);
        let copied_bytes = self.context.copied.get().bytes;
        Baseline { time: SystemTime::now(), activity: self.activity(), log_bytes, copied_bytes }
    }

    /// What the job has taken of the file system `device`, on which `folder` lies.
    pub fn added_since(
        &self,
        baseline: &Baseline,
        resource: Resource,
        device: u64,
        folder: &Path,
    ) -> u64 {
        let work = self.activity().since(baseline.activity);
        let credible = match resource {
            Resource::Bytes => self.written_since(baseline, folder),
            // Nothing counts the files that a process makes, but making many is the kernel's work.
            Resource::Inodes => {
                let elapsed = baseline.time.elapsed().unwrap_or_default();
                if work.kernel_time * 4 >= elapsed { u64::MAX } else { 0 }
            }
        };
        let walk = Walk { device: Some(device), most_entries: MAX_ENTRIES };
        let mut tally = self.tally_own_folders(baseline, resource, walk);
        for file in files_being_written().iter().filter(|file| file.dev() == device) {
            tally.count(file, Place::JobsOwn);
        }
        if credible > NEGLIGIBLE_BYTES {
            tally
                .seen
                .extend(files_that_others_write().iter().map(|file| (file.dev(), file.ino())));
            self.context.act(|| {
                let own = rustix::process::geteuid().as_raw();
                walk.visit(self.template.workdir.as_ref(), |file| {
                    if file.uid() == own {
                        tally.count(file, Place::Shared);
                    }
                });
            });
        }
        let output =
            if resource == Resource::Bytes { self.output_since(baseline, device) } else { 0 };
        tally.certain + tally.possible.min(credible) + output
    }

    /// What the keeper has put on `device` for the job: its log, and its task's `log` files.
    fn output_since(&self, baseline: &Baseline, device: u64) -> u64 {
        let mut bytes = 0;
        if self.log().is_some_and(|log| log.dev() == device) {
            bytes += self.log_growth(baseline);
        }
        let copied = self.context.copied.get();
        if copied.device == device {
            bytes += copied.bytes.saturating_sub(baseline.copied_bytes);
        }
        bytes
    }

    /// The bytes that the job has written to any file system of the sort that `folder` is on.
    pub fn written_since(&self, baseline: &Baseline, folder: &Path) -> u64 {
        let work = self.activity().since(baseline.activity);
        if is_in_memory(folder) { work.written } else { work.stored }
    }

    /// The bytes that the job has added to what counts towards its owner's quota.
    pub fn stored_since(&self, baseline: &Baseline) -> u64 {
        let work = self.activity().since(baseline.activity);
        let mut tally = self.tally_own_folders(baseline, Resource::Bytes, Walk::WHOLE);
        // All of the owner's jobs share its volumes.
        let volumes = self.context.task_dirs().volumes();
        self.context.act(|| Walk::WHOLE.visit(&volumes, |file| tally.count(file, Place::Shared)));
        tally.certain
            + tally.possible.min(work.stored.max(work.written))
            + self.log_growth(baseline)
    }

    fn tally_own_folders(&self, baseline: &Baseline, resource: Resource, walk: Walk) -> Tally {
        let mut tally = Tally::new(resource, baseline.time - STAMP_LAG);
        for folder in self.own_folders() {
            // The walk has the keeper's own rights, or a task could hide files by closing their
            // folder.
            walk.visit(&folder, |file| tally.count(file, Place::JobsOwn));
        }
        tally
    }

    /// The folders that hold the job's checkpoints, the copy of its snapshot, and its outputs.
    fn own_folders(&self) -> [PathBuf; 2] {
        let log_dir = self.context.task_dirs().log_dir();
        let job = self.template.job;
        [checkpoints(log_dir, job), ArchiveStore::new(log_dir).outputs_of(job)]
    }

    fn activity(&self) -> Activity {
        *self.activity.get_or_init(Activity::now)
    }

    fn log(&self) -> Option<Metadata> {
        fs::metadata(log::path(self.context.dirs.log_dir(), self.template.job)).ok()
    }

    fn log_growth(&self, baseline: &Baseline) -> u64 {
        self.log().as_ref().map_or(0, allocated).saturating_sub(baseline.log_bytes)
    }
}

impl Tally {
    fn new(resource: Resource, since: SystemTime) -> Self {
        Self { resource, since, seen: FxHashSet::default(), certain: 0, possible: 0 }
    }

    fn count(&mut self, file: &Metadata, place: Place) {
        let changed =
            UNIX_EPOCH + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        if changed < self.since || !self.seen.insert((file.dev(), file.ino())) {
            return;
        }
        // Not every file system knows when a file was made.
        let is_new = file.created().unwrap_or(changed) >= self.since;
        let amount = match self.resource {
            Resource::Bytes => allocated(file),
            Resource::Inodes => u64::from(is_new),
        };
        if is_new && place == Place::JobsOwn {
            self.certain += amount;
        } else {
            self.possible += amount;
        }
    }
}

fn is_in_memory(folder: &Path) -> bool {
    rustix::fs::statfs(folder)
        .is_ok_and(|disk| disk.f_type == libc::TMPFS_MAGIC as rustix::fs::FsWord)
}
