//! What the kernel has counted of the work of a keeper's tasks, those that have ended included.

use std::{
    fs::{self, Metadata},
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use crate::process::{self, Stat};

/// The work of a keeper's tasks so far. Each figure only grows, as a parent takes over the counts
/// of the children that it reaps.
#[derive(Debug, Clone, Copy, Default)]
pub struct Activity {
    /// Bytes that went to any file on a disk or a file server.
    pub stored: u64,
    /// Bytes that were passed to `write`, less the tasks' output. Only this counts a tmpfs.
    pub written: u64,
    pub kernel_time: Duration,
}

impl Activity {
    pub fn now() -> Self {
        let keeper = rustix::process::getpid().as_raw_pid();
        let mut sum = read_io("self");
        // The keeper's own time is not the tasks', but that of the children which it has reaped is.
        sum.kernel_time =
            Stat::read(keeper).map_or(Duration::ZERO, |stat| stat.children_kernel_time);
        for pid in task_processes() {
            let io = read_io(&pid.to_string());
            sum.stored += io.stored;
            sum.written += io.written;
            if let Some(stat) = Stat::read(pid) {
                sum.kernel_time += stat.kernel_time + stat.children_kernel_time;
            }
        }
        // The keeper's own writes are the tasks' output, which was counted once more in the pipe.
        let own = read_io("thread-self");
        sum.stored = sum.stored.saturating_sub(own.stored);
        sum.written = sum.written.saturating_sub(2 * own.written);
        sum
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            stored: self.stored.saturating_sub(earlier.stored),
            written: self.written.saturating_sub(earlier.written),
            kernel_time: self.kernel_time.saturating_sub(earlier.kernel_time),
        }
    }
}

/// The files that the keeper's tasks have open for writing, wherever they are.
pub fn files_being_written() -> Vec<Metadata> {
    files_written_by(task_processes())
}

/// The files that all other processes have open for writing, as far as those can be seen into.
pub fn files_that_others_write() -> Vec<Metadata> {
    let own = task_processes();
    let all = process::all().unwrap_or_default();
    files_written_by(
        all.iter().map(|stat| stat.process.pid().as_raw_pid()).filter(|pid| !own.contains(pid)),
    )
}

fn files_written_by(processes: impl IntoIterator<Item = i32>) -> Vec<Metadata> {
    let mut files = Vec::new();
    for pid in processes {
        for link in fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten() {
            // The link's own permissions show how the file was opened.
            if link.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0) {
                files.extend(fs::metadata(link.path()).ok().filter(Metadata::is_file));
            }
        }
    }
    files
}

fn task_processes() -> Vec<i32> {
    let mut found = vec![rustix::process::getpid().as_raw_pid()];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        found.extend(process::children(parent).iter().map(|child| child.pid));
        next += 1;
    }
    found.split_off(1)
}

fn read_io(process: &str) -> Activity {
    let text = fs::read_to_string(format!("/proc/{process}/io")).unwrap_or_default();
    let field = |name: &str| {
        text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap_or(0)
    };
    // What was deleted before it reached the disk took no room there.
    let stored = u64::saturating_sub(field("write_bytes:"), field("cancelled_write_bytes:"));
    Activity { stored, written: field("wchar:"), ..Activity::default() }
}
