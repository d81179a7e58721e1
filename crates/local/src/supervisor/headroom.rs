//! Leaving part of the account's limit of processes to the tasks.
//!
//! Keepers count against that limit too. Were the supervisor to fork all that it is asked for, they
//! could use it up and then wait for ever to start their tasks. So it refuses a keeper unless that
//! one, and those just forked, can still start theirs. The engine asks again later.

use std::{
    collections::VecDeque,
    fs,
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use rustix::process::{Resource, getrlimit, getuid};

/// A keeper, its runner, a shell, and the shell's command.
const PROCESSES_PER_ATTEMPT: u64 = 4;
/// By this age, a keeper is taken to have started its task's processes.
const START_TIME: Duration = Duration::from_secs(1);
/// How long a count of the account's threads is used, which is well below `START_TIME`.
const COUNT_LIFETIME: Duration = Duration::from_millis(100);

/// Estimates whether the account can afford one more keeper with its task's processes.
#[derive(Default)]
pub struct Headroom {
    /// When the keepers that are younger than `START_TIME` were forked.
    recent: VecDeque<Instant>,
    /// The account's threads, and when they were counted.
    counted: Option<(Instant, u64)>,
}

impl Headroom {
    pub fn note_fork(&mut self) {
        let now = Instant::now();
        self.forget_old(now);
        self.recent.push_back(now);
    }

    pub fn has_room_for_keeper(&mut self) -> bool {
        let Some(limit) = getrlimit(Resource::Nproc).current else { return true };
        if getuid().is_root() {
            return true;
        }
        let now = Instant::now();
        self.forget_old(now);
        let needed = PROCESSES_PER_ATTEMPT * (self.recent.len() as u64 + 1);
        // The usual limit is far above what the whole machine runs, and that is quick to learn.
        threads_of_machine().is_some_and(|threads| threads + needed <= limit)
            || self.threads_of_account(now) + needed <= limit
    }

    fn forget_old(&mut self, now: Instant) {
        while self.recent.pop_front_if(|forked| now - *forked > START_TIME).is_some() {}
    }

    fn threads_of_account(&mut self, now: Instant) -> u64 {
        match self.counted {
            Some((at, threads)) if now - at < COUNT_LIFETIME => threads,
            _ => self.counted.insert((now, count_own_threads())).1,
        }
    }
}

/// Reads the number after the slash in a line such as `0.10 0.20 0.30 2/345 6789`.
fn threads_of_machine() -> Option<u64> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split(' ').nth(3)?.split_once('/')?.1.parse().ok()
}

/// A process's `task` folder belongs to its user, and has two links more than it has threads.
fn count_own_threads() -> u64 {
    let mut threads = 0;
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let is_process = entry.file_name().to_str().is_some_and(|name| name.parse::<u32>().is_ok());
        if is_process
            && let Ok(tasks) = entry.path().join("task").metadata()
            && tasks.uid() == getuid().as_raw()
        {
            threads += tasks.nlink().saturating_sub(2);
        }
    }
    threads
}
