//! The supervisor forks keepers, and kills whatever a keeper that dies leaves behind.
//!
//! The supervisor is a fresh image of the program with one thread, so a fork is cheap and safe.
//! Nothing passes through it once a keeper runs, so its own death costs no task anything.

mod handle;
mod headroom;

use std::{
    env,
    fs::File,
    io::{self, Write},
    os::fd::{AsFd, OwnedFd},
    process::exit,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;
use rustix::{
    event::{PollFd, PollFlags},
    process::Pid,
};

pub use self::handle::SupervisorHandle;
use self::headroom::Headroom;
use crate::{
    cgroup::{Cgroups, Hierarchy},
    keeper::keeper_main,
    process::{self, Process},
    protocol::KeeperRequest,
    sys::{self, Reaped, Signals},
};

/// The first argument that makes the program a supervisor.
pub const SUPERVISOR_ARG: &str = "__supervise";
/// The second argument, if the supervisor is alone in a cgroup beneath which it is to make those of
/// its keepers.
const OWN_SCOPE_ARG: &str = "--own-scope";

/// How often orphans are looked for, since the death of one wakes the supervisor only if it is a
/// direct child.
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

pub fn supervisor_main() -> ! {
    match Supervisor::new() {
        Ok(supervisor) => supervisor.run(),
        Err(error) => {
            let _ = writeln!(io::stderr(), "ganger: only a server can start a supervisor: {error}");
            exit(2)
        }
    }
}

/// The parent of an engine's keepers, and a subreaper, so the processes of a keeper that dies
/// become its own. It keeps such a keeper's journal locked until all of them are gone, and exits
/// when it has neither an engine nor keepers.
struct Supervisor {
    /// `None` once the engine has gone, or the supervisor has been told to stop.
    engine: Option<OwnedFd>,
    signals: Signals,
    /// Set if the supervisor has a scope of its own.
    hierarchy: Option<Hierarchy>,
    keepers: FxHashMap<Pid, Supervised>,
    headroom: Headroom,
    /// Keepers that died while they may have had processes, and when.
    dead: Vec<(Instant, Supervised)>,
    /// Orphans of dead keepers, and when each was first seen.
    orphans: FxHashMap<Process, Instant>,
}

/// What the supervisor keeps of one keeper.
struct Supervised {
    /// Held for its lock.
    _journal: File,
    cgroups: Cgroups,
}

impl Supervisor {
    fn new() -> io::Result<Self> {
        rustix::net::sockopt::socket_type(io::stdin())?;
        sys::close_inherited()?;
        let engine = io::stdin().as_fd().try_clone_to_owned()?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        // Until now standard error may have been the server's, for systemd-run to complain to.
        rustix::stdio::dup2_stderr(&null)?;
        env::set_current_dir("/")?;
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::thread::set_name(c"ganger-super")?;
        let has_own_scope = env::args_os().any(|word| word == OWN_SCOPE_ARG);
        Ok(Self {
            engine: Some(engine),
            signals: Signals::take_over()?,
            hierarchy: if has_own_scope { Some(Hierarchy::claim()) } else { None },
            keepers: FxHashMap::default(),
            headroom: Headroom::default(),
            dead: Vec::new(),
            orphans: FxHashMap::default(),
        })
    }

    fn run(mut self) -> ! {
        while self.engine.is_some() || !self.keepers.is_empty() || self.is_sweeping() {
            self.wait();
            if self.signals.drain().to_stop {
                // Stay as a backstop for the keepers that run. The engine starts a successor.
                self.engine = None;
            }
            self.reap();
            if self.is_sweeping() {
                self.sweep();
            }
            // A request that fails is dropped. The engine sees that, and asks again.
            match self.engine.as_ref().map(KeeperRequest::receive) {
                Some(Ok(Some(request))) => self = self.fork(request),
                Some(Ok(None)) => self.engine = None,
                _ => {}
            }
        }
        exit(0)
    }

    fn wait(&self) {
        let mut fds = vec![PollFd::new(&self.signals, PollFlags::IN)];
        if let Some(engine) = &self.engine {
            fds.push(PollFd::new(engine, PollFlags::IN));
        }
        let deadline =
            if self.is_sweeping() { Some(Instant::now() + SWEEP_INTERVAL) } else { None };
        sys::wait(&mut fds, deadline);
    }

    fn fork(mut self, mut request: KeeperRequest) -> Self {
        // The first keeper is always tried: its task may need less than the headroom.
        if !self.keepers.is_empty() && !self.headroom.has_room_for_keeper() {
            return self;
        }
        if let Some(hierarchy) = &self.hierarchy {
            request.config.cgroups = hierarchy.for_keeper(request.config.id);
        }
        match sys::fork() {
            Ok(Some(pid)) => {
                let keeper =
                    Supervised { _journal: request.journal, cgroups: request.config.cgroups };
                self.keepers.insert(pid, keeper);
                self.headroom.note_fork();
            }
            Ok(None) => {
                // The new keeper must not hold the engine's socket or the others' locks.
                drop(self);
                keeper_main(request)
            }
            Err(_) => {}
        }
        self
    }

    fn reap(&mut self) {
        while let Reaped::Child(pid, status, _) = sys::reap() {
            if let Some(keeper) = self.keepers.remove(&pid)
                && !status.success()
            {
                keeper.cgroups.kill();
                self.dead.push((Instant::now(), keeper));
            }
        }
    }

    fn is_sweeping(&self) -> bool {
        !self.dead.is_empty() || !self.orphans.is_empty()
    }

    /// Kills the orphans, and unlocks the journal of each dead keeper that can have left none.
    fn sweep(&mut self) {
        let found = process::descendants(|child| !self.keepers.contains_key(&child.process.pid()));
        process::kill_descendants(&found);
        let now = Instant::now();
        let first_seen = |orphan| self.orphans.get(&orphan).copied().unwrap_or(now);
        self.orphans = found.iter().map(|stat| (stat.process, first_seen(stat.process))).collect();
        // An orphan that was seen before a keeper died is not that keeper's.
        let newest = self.orphans.values().max();
        for (_, keeper) in self.dead.extract_if(.., |(died, _)| newest.is_none_or(|at| at < died)) {
            keeper.cgroups.remove();
        }
    }
}
