//! What the kernel has counted of the work of a keeper's tasks, those that have ended included.

use std::{
    fs::{self, Metadata},
    os::unix::fs::PermissionsExt,
    time::Duration,
};

use crate::process;

/// Each figure only grows, as a parent takes over the counts of the children that it reaps.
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
        let mut sum = Self::of("self");
        for pid in task_processes() {
            let process = Self::of(&pid.to_string());
            sum.stored += process.stored;
            sum.written += process.written;
            sum.kernel_time += process.kernel_time;
        }
        // The keeper's own writes are the tasks' output, which was counted once more in the pipe.
        let keeper = read_io("thread-self");
        sum.stored = sum.stored.saturating_sub(keeper.stored);
        sum.written = sum.written.saturating_sub(2 * keeper.written);
        sum.kernel_time = sum.kernel_time.saturating_sub(kernel_times("self").own);
        sum
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            stored: self.stored.saturating_sub(earlier.stored),
            written: self.written.saturating_sub(earlier.written),
            kernel_time: self.kernel_time.saturating_sub(earlier.kernel_time),
        }
    }

    fn of(process: &str) -> Self {
        let KernelTimes { own, children } = kernel_times(process);
        Self { kernel_time: own + children, ..read_io(process) }
    }
}

/// The files that the keeper's tasks have open for writing, wherever they are.
pub fn files_being_written() -> Vec<Metadata> {
    files_written_by(task_processes())
}

/// Likewise for all other processes that can be seen into.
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

struct KernelTimes {
    own: Duration,
    children: Duration,
}

fn kernel_times(process: &str) -> KernelTimes {
    let line = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let after_name = line.rsplit_once(") ").unwrap_or_default().1;
    // By the numbers in proc_pid_stat(5).
    let field = |number: usize| {
        let ticks: u64 =
            after_name.split(' ').nth(number - 3).and_then(|n| n.parse().ok()).unwrap_or(0);
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    };
    KernelTimes { own: field(15), children: field(17) }
}
