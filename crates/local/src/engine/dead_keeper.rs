//! Cleaning up after a keeper whose connection has closed. That may take long, so each cleanup has
//! its own thread.

use std::{
    fs::File,
    io, mem, thread,
    time::{Duration, Instant},
};

use ganger_engine::log;
use ganger_linux::BootId;
use rustc_hash::FxHashSet;
use rustix::process::{Signal, getpid};

use crate::{
    child::STUCK_AFTER,
    cleanup::{CLEAN_UP_RETRY, clean_up_anywhere, describe_stuck},
    keeper_id::KeeperId,
    process::{self, Process, Stat},
    protocol::{
        Status,
        journal::{self, Contents, Entry, Header},
    },
    state::StateDirs,
    variables::KEEPER_VARIABLE,
};

/// What the cleanup after a keeper tells the engine, in this order.
pub enum CleanupEvent {
    /// The keeper is dead, and started nothing that it held but these.
    Dead(Vec<Status>),
    /// Names the keeper's processes that have outlasted SIGKILL, or containers that cannot be
    /// removed.
    Stuck(String),
    /// Every process of its unfinished attempt, if it had one, is gone.
    Cleared { cause: &'static str, log_end: u64 },
}

/// Waits for the keeper's death, kills what it has left, and removes its containers and cgroups.
/// Each is tried until it works.
pub fn clean_up_after(
    id: KeeperId,
    journal: &File,
    boot: BootId,
    dirs: &StateDirs,
    tell: impl Fn(CleanupEvent),
) {
    let is_locked = || journal.try_lock().is_ok();
    let ours = |contents: Contents| contents.header.filter(|header| header.boot == boot);
    let is_dead =
        || journal::read(journal).ok().and_then(ours).map(|header| !header.keeper.is_running());
    // The lock alone would do, but the supervisor keeps it for as long as an orphan is stuck.
    retry(|| (is_locked() || is_dead()?).then_some(()));

    let Contents { header, entries } = retry(|| journal::read(journal).ok());
    tell(CleanupEvent::Dead(entries.iter().map(|entry| entry.status.clone()).collect()));
    let unfinished = entries.iter().find(|entry| !entry.status.progress.is_final());
    let header = header.filter(|header| header.boot == boot);

    let mut search =
        header.as_ref().zip(unfinished).map(|(header, entry)| OrphanSearch::new(header, entry));
    let mut stuck_at = Some(Instant::now() + STUCK_AFTER);
    retry(|| {
        // The lock is tried first, so that the search comes after whatever the lock's holders did.
        let locked = is_locked();
        let left = search.as_mut().map_or(Ok(Vec::new()), OrphanSearch::kill).ok()?;
        if locked && left.is_empty() {
            return Some(());
        }
        if stuck_at.take_if(|at| *at <= Instant::now()).is_some() {
            tracing::debug!(keeper = %id, left = left.len(), "processes have outlasted SIGKILL");
            tell(CleanupEvent::Stuck(process::describe(&left)));
        }
        None
    });

    let mut is_first_failure = true;
    while let Err(error) = clean_up_anywhere(dirs, id) {
        tracing::debug!(keeper = %id, %error, "cannot clean up after a keeper yet");
        if mem::take(&mut is_first_failure) {
            tell(CleanupEvent::Stuck(describe_stuck(id)));
        }
        thread::sleep(CLEAN_UP_RETRY);
    }

    let cause = match &header {
        Some(header) => {
            header.cgroups.remove();
            "its keeper died"
        }
        None => "the machine restarted",
    };
    let log_end = unfinished.map_or(0, |entry| log::length(&log::path(dirs.log_dir(), entry.job)));
    tell(CleanupEvent::Cleared { cause, log_end });
}

/// The search for the processes of an attempt whose keeper is dead.
struct OrphanSearch<'a> {
    header: &'a Header,
    marker: String,
    /// The processes that have been proved to be the attempt's. They stay so when their parents
    /// die.
    known: FxHashSet<Process>,
}

impl<'a> OrphanSearch<'a> {
    fn new(header: &'a Header, entry: &Entry) -> Self {
        let marker = format!("{KEEPER_VARIABLE}={}", header.marker);
        Self { header, marker, known: entry.mains.iter().copied().collect() }
    }

    /// Kills what can be found, and returns it.
    fn kill(&mut self) -> io::Result<Vec<Stat>> {
        self.header.cgroups.kill();
        // All are frozen before any dies, or a child born meanwhile would lose the parent that
        // proves it ours.
        let mut frozen = FxHashSet::default();
        let mut found = Vec::new();
        for _ in 0..10 {
            found = self.find()?;
            let count = frozen.len();
            for stat in found.iter().filter(|stat| frozen.insert(stat.process)) {
                stat.process.signal(Signal::STOP);
            }
            if frozen.len() == count {
                break;
            }
        }
        for stat in &found {
            stat.process.signal(Signal::KILL);
        }
        Ok(found)
    }

    fn find(&mut self) -> io::Result<Vec<Stat>> {
        let cgroups = &self.header.cgroups;
        let pids = cgroups.pids();
        let mut found = process::trees(|Stat { process, .. }| {
            let pid = process.pid().as_raw_pid();
            // Membership is read again, since the pid may have changed hands after the first.
            self.known.contains(process)
                || (pids.contains(&pid) && cgroups.pids().contains(&pid))
                || process.has_variable(&self.marker)
        })?;
        found.retain(|stat| !stat.ended && stat.process.pid() != getpid());
        self.known.extend(found.iter().map(|stat| stat.process));
        Ok(found)
    }
}

fn retry<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(outcome) = attempt() {
            return outcome;
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
