//! Sends SIGKILL to Ganger's processes, and starts the server again.

use std::{
    collections::HashSet, os::unix::process::ExitStatusExt, process::Child, sync::Mutex, thread,
    time::Duration,
};

use fastrand::Rng;

use crate::{
    home::Home,
    process::{Process, Role},
    tally::Tally,
};

/// Most kills leave time for work in between. The rest come during the recovery from the last.
const LONG_PAUSE_MICROS: u64 = 300_000;
const SHORT_PAUSE_MICROS: u64 = 20_000;
const DOWNTIME_MICROS: u64 = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kill {
    Server,
    Supervisor,
    Keeper,
    Everything,
}

impl Kill {
    fn choose(rng: &mut Rng) -> Self {
        match rng.u8(..100) {
            0..35 => Self::Server,
            35..55 => Self::Supervisor,
            55..85 => Self::Keeper,
            _ => Self::Everything,
        }
    }

    fn aims_at(self, role: Role) -> bool {
        match self {
            Self::Server => role == Role::Server,
            Self::Supervisor => role == Role::Supervisor,
            Self::Keeper => role == Role::Keeper,
            Self::Everything => true,
        }
    }
}

pub struct Killer<'a> {
    home: &'a Home,
    tally: &'a Mutex<Tally>,
    rng: Rng,
    /// A command may have started another first, in which case this one has exited.
    server: Child,
}

impl<'a> Killer<'a> {
    pub fn new(home: &'a Home, tally: &'a Mutex<Tally>, rng: Rng) -> Self {
        Self { home, tally, rng, server: home.spawn_server() }
    }

    /// Returns when one kill has landed.
    pub fn strike(&mut self) {
        loop {
            let longest =
                if self.rng.u8(..4) == 0 { SHORT_PAUSE_MICROS } else { LONG_PAUSE_MICROS };
            self.pause(longest);
            let kill = Kill::choose(&mut self.rng);
            let landed = self.try_kill(kill);
            if kill.aims_at(Role::Server) {
                self.pause(DOWNTIME_MICROS);
                self.restart_server();
            }
            if landed {
                return;
            }
        }
    }

    fn pause(&mut self, most_micros: u64) {
        thread::sleep(Duration::from_micros(self.rng.u64(..most_micros)));
    }

    fn try_kill(&mut self, kill: Kill) -> bool {
        let processes = self.home.processes();
        let running: HashSet<_> = processes.iter().filter_map(Process::attempt).collect();
        let mut victims: Vec<_> = (processes.iter())
            .filter_map(|process| Some((process, process.role()?)))
            .filter(|(_, role)| kill.aims_at(*role))
            .collect();
        // How many numbers a shuffle draws depends on timing, which must not disturb the rest.
        self.rng.fork().shuffle(&mut victims);
        if !kill.aims_at(Role::Server) {
            victims.truncate(1);
        }

        // Held throughout, so that no audit sees the effects of a kill before its record.
        let mut tally = self.tally.lock().unwrap();
        let keepers = victims.iter().filter(|(_, role)| *role == Role::Keeper);
        tally.killed_keepers.extend(keepers.filter_map(|(keeper, _)| keeper.keeper_id()));
        victims.retain(|(victim, _)| victim.kill());
        if !victims.is_empty() {
            tally.count_kill(kill, running);
        }
        drop(tally);

        for (victim, _) in &victims {
            victim.wait_until_gone();
        }
        !victims.is_empty()
    }

    fn restart_server(&mut self) {
        let mut old = std::mem::replace(&mut self.server, self.home.spawn_server());
        let killed = old.try_wait().unwrap().is_some_and(|status| status.signal().is_some());
        old.kill().unwrap();
        if old.wait_with_output().unwrap().stdout.is_empty() && killed {
            self.tally.lock().unwrap().servers_killed_in_recovery += 1;
        }
    }
}

impl Drop for Killer<'_> {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
