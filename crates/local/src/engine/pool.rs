//! Giving allocations to keepers, and following each keeper from its start or adoption to its end.

use std::{
    collections::BTreeSet,
    io, mem,
    time::{Duration, Instant},
};

use ganger_engine::{AllocationId, AttemptId, Ending, Exit, Obstacle, ObstacleKind, Quotas, log};
use ganger_linux::random;
use rustc_hash::FxHashMap;

use super::{
    dead_keeper::CleanupEvent,
    link::{KeeperLink, KeeperPhase},
    machine::Machine,
    table::AttemptTable,
};
use crate::{
    child::Shortage,
    gpu::Devices,
    keeper_id::KeeperId,
    pod::PeerTables,
    protocol::{Channel, Order, Progress, Received, Running, Status, journal},
    state::name_path,
};

const MAX_IDLE_KEEPERS: usize = 8;
/// More requests than this at once could fill the supervisor's socket.
const MAX_STARTING: usize = 64;
const SHORTAGE_RETRY: Duration = Duration::from_millis(250);

/// The engine's keepers, and the attempts that they hold.
///
/// An allocation's starts go to one keeper at a time, and only when no other can still have its
/// processes. A keeper that has finished is kept for the next allocation, unless enough are idle.
/// Methods only note what has changed, and [`Self::settle`] acts on all of it at once.
pub struct KeeperPool {
    pub table: AttemptTable,
    pub machine: Machine,
    pub links: FxHashMap<KeeperId, KeeperLink>,
    gpus: Devices,
    peer_tables: PeerTables,
    quotas: Quotas,
    idle: Vec<KeeperId>,
    /// The keepers that the supervisor has been asked for, and that have not been heard from.
    starting: BTreeSet<KeeperId>,
    /// Keepers that were dealt with since the last `settle`.
    touched: BTreeSet<KeeperId>,
    /// Set while the machine cannot give us a keeper or a thread.
    pub retry_at: Option<Instant>,
    /// Allocations whose starts wait for a keeper to be made or freed.
    without_keeper: BTreeSet<AllocationId>,
    /// Keepers that have gone, for whose cleanup there was no thread yet.
    awaiting_cleanup: Vec<KeeperId>,
    /// Why the last keeper could not be made, until one has been.
    shortage: Option<Obstacle>,
}

impl KeeperPool {
    /// Takes over the keepers that earlier servers left.
    pub fn adopt(machine: Machine, gpus: Devices, quotas: Quotas) -> io::Result<Self> {
        let mut found = Vec::new();
        for id in machine.keeper_dir.keepers()? {
            let path = machine.keeper_dir.journal(id);
            match journal::open(&path).and_then(|file| Ok((id, journal::read(&file)?, file))) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                outcome => found.push(outcome.map_err(name_path(&path))?),
            }
        }
        let mut pool = Self {
            table: AttemptTable::default(),
            machine,
            links: FxHashMap::default(),
            gpus,
            peer_tables: PeerTables::default(),
            quotas,
            idle: Vec::new(),
            starting: BTreeSet::new(),
            touched: BTreeSet::new(),
            retry_at: None,
            without_keeper: BTreeSet::new(),
            awaiting_cleanup: Vec::new(),
            shortage: None,
        };
        for (id, contents, file) in found {
            let channel = pool.machine.connect(id).ok();
            let connected = channel.is_some();
            tracing::debug!(keeper = %id, connected, "adopting a keeper");
            pool.links.insert(id, KeeperLink::new(channel, file, true));
            // The journal speaks for a keeper that is slow to answer.
            pool.apply_statuses(
                id,
                contents.entries.into_iter().map(|entry| entry.status).collect(),
            );
            if pool.links[&id].channel.is_none() {
                pool.clean_up_after(id);
            }
        }
        Ok(pool)
    }

    pub fn order(&mut self, id: KeeperId, order: &Order) {
        self.link(id).send(order);
    }

    pub fn forget(&mut self, attempt: AttemptId) {
        if let Some(id) = self.table.forget(attempt) {
            self.link(id).held.remove(&attempt);
            self.order(id, &Order::Forget(attempt));
        }
    }

    /// Reads what a keeper has said.
    pub fn listen(&mut self, id: KeeperId) {
        let channel = self.links.get_mut(&id).and_then(|link| link.channel.as_mut());
        let Some(Received { messages, is_open }) = channel.map(Channel::receive) else { return };
        self.touched.insert(id);
        if !is_open || !messages.is_empty() {
            self.starting.remove(&id);
        }
        for statuses in messages {
            self.apply_statuses(id, statuses);
            if self.links[&id].phase == KeeperPhase::Connecting {
                tracing::debug!(keeper = %id, "a keeper has answered");
                self.link(id).phase = KeeperPhase::Serving;
                self.table.dirty.extend(self.links[&id].allocation);
                self.shortage = None;
            }
        }
        if !is_open {
            self.idle.retain(|other| *other != id);
            let link = self.link(id);
            tracing::debug!(keeper = %id, phase = ?link.phase, "a keeper's connection has closed");
            link.channel = None;
            match link.phase {
                KeeperPhase::Serving => link.phase = KeeperPhase::Leaving,
                KeeperPhase::Connecting if !link.adopted => self.note_failed_fork(id),
                _ => {}
            }
            self.clean_up_after(id);
        }
    }

    /// Takes in what the cleanup after a keeper has found.
    pub fn handle_cleanup_event(&mut self, id: KeeperId, event: CleanupEvent) {
        match event {
            CleanupEvent::Dead(mut noted) => {
                // A runner that was held up may have gone on, so its attempt may have run.
                for status in noted.iter_mut().filter(|status| status.progress.is_unstarted()) {
                    status.progress = Progress::Running(Running::since(self.machine.clock.now()));
                }
                self.apply_statuses(id, noted);
                self.link(id).phase = KeeperPhase::Leaving;
                self.revise(id, |progress| progress.is_unstarted().then_some(Progress::Withdrawn));
            }
            CleanupEvent::Stuck(processes) => self.revise(id, |progress| {
                let Progress::Running(running) = progress else { return None };
                let stuck = Some(processes.clone());
                Some(Progress::Running(Running { stuck, ..running.clone() }))
            }),
            CleanupEvent::Cleared { cause, log_end } => {
                let now = self.machine.clock.now();
                self.revise(id, |progress| {
                    let &Progress::Running(Running { started, ready, log_from, .. }) = progress
                    else {
                        return None;
                    };
                    Some(Progress::Ended(Ending {
                        ready,
                        log: [log_from, log_end.max(log_from)],
                        log_tail: log_end.saturating_sub(log::TAIL_GUESS).max(log_from),
                        ..Ending::bare(started, now.max(started), Exit::Lost(cause.into()))
                    }))
                });
                tracing::debug!(keeper = %id, "nothing is left of a keeper");
                self.link(id).phase = KeeperPhase::Gone;
                self.unbind(id);
            }
        }
    }

    /// Acts on all that has changed: hands out starts, frees keepers and sends the orders.
    pub fn settle(&mut self) {
        if self.retry_at.take_if(|at| *at <= Instant::now()).is_some() {
            for id in mem::take(&mut self.awaiting_cleanup) {
                self.clean_up_after(id);
            }
        }
        // Keepers are freed first, so that new allocations can have them.
        for id in self.touched.clone() {
            self.free_if_empty(id);
        }
        while (self.can_create() || !self.idle.is_empty())
            && let Some(allocation) = self.without_keeper.pop_first()
        {
            self.dispatch(allocation);
        }
        while let Some(allocation) = self.table.dirty.pop_first() {
            self.dispatch(allocation);
        }
        for id in mem::take(&mut self.touched) {
            if let Some(link) = self.links.get_mut(&id) {
                link.flush();
            }
        }
    }

    /// Tells every keeper that holds nothing to exit.
    pub fn retire_empty(&mut self) {
        for link in self.links.values_mut() {
            if link.held.is_empty() && link.channel.is_some() && !link.may_hold_more() {
                link.retire();
                link.flush();
            }
        }
    }

    /// The keeper's link, which the next `settle` then looks at.
    fn link(&mut self, id: KeeperId) -> &mut KeeperLink {
        self.touched.insert(id);
        self.links.get_mut(&id).expect("a keeper stays until it is gone and holds nothing")
    }

    fn apply_statuses(&mut self, id: KeeperId, mut statuses: Vec<Status>) {
        if self.links[&id].may_hold_more() {
            // A journal can name several allocations. The one with work to do is the keeper's.
            statuses.sort_by_key(|status| !status.progress.is_final());
            for Status { attempt, allocation, .. } in &statuses {
                self.table.assign(*attempt, *allocation, id);
                let link = self.link(id);
                link.held.insert(*attempt);
                if link.allocation.is_some_and(|earlier| earlier != *allocation) {
                    self.unbind(id);
                }
                self.link(id).allocation = Some(*allocation);
            }
        }
        for status in statuses {
            self.table.update(status);
        }
    }

    /// Changes the progress of the attempts that a dead keeper held.
    fn revise(&mut self, id: KeeperId, change: impl Fn(&Progress) -> Option<Progress>) {
        let mut held: Vec<_> = self.links[&id].held.iter().copied().collect();
        held.sort_unstable();
        for attempt in held {
            if let Some(known) = self.table.attempt(attempt)
                && let Some(allocation) = known.allocation
                && let Some(progress) = change(&known.progress)
            {
                self.table.update(Status { attempt, allocation, progress });
            }
        }
    }

    fn unbind(&mut self, id: KeeperId) {
        if let Some(allocation) = self.link(id).allocation.take() {
            self.table.unbind(allocation, id);
        }
    }

    fn free_if_empty(&mut self, id: KeeperId) {
        let Some(link) = self.links.get(&id).filter(|link| link.held.is_empty()) else { return };
        match link.phase {
            KeeperPhase::Serving if !self.idle.contains(&id) => {
                let allocation =
                    link.allocation.and_then(|allocation| self.table.allocation(allocation));
                let needed = allocation
                    .is_some_and(|state| state.keepers == [id] && !state.waiting.is_empty());
                if link.adopted || (!needed && self.idle.len() >= MAX_IDLE_KEEPERS) {
                    self.link(id).retire();
                    self.unbind(id);
                } else if !needed {
                    self.idle.push(id);
                    self.unbind(id);
                }
            }
            KeeperPhase::Gone => {
                self.machine.keeper_dir.remove(id);
                self.links.remove(&id);
            }
            _ => {}
        }
    }

    /// Gives the allocation's waiting starts to its keeper, finding one first if it has none.
    fn dispatch(&mut self, allocation: AllocationId) {
        let Some(state) =
            self.table.allocation(allocation).filter(|state| !state.waiting.is_empty())
        else {
            return;
        };
        let id = match state.keepers[..] {
            [id] => id,
            [] => match self.idle.pop().or_else(|| self.create()) {
                Some(id) => {
                    self.link(id).allocation = Some(allocation);
                    if let Some(state) = self.table.allocation(allocation) {
                        state.keepers.push(id);
                    }
                    id
                }
                None => {
                    self.without_keeper.insert(allocation);
                    if let Some(shortage) = &self.shortage {
                        self.table.hold_up_allocation(allocation, shortage.clone());
                    }
                    return;
                }
            },
            _ => return,
        };
        // An adopted keeper may be of another release. The starts wait for its successor.
        if self.links[&id].phase == KeeperPhase::Serving && !self.links[&id].adopted {
            self.touched.insert(id);
            let link = self.links.get_mut(&id).expect("it was just looked at");
            for start in self.table.take_waiting(allocation) {
                self.table.assign(start.attempt, allocation, id);
                link.start(&start, &self.gpus, &mut self.peer_tables, &self.quotas);
            }
        }
    }

    fn can_create(&self) -> bool {
        self.retry_at.is_none() && self.starting.len() < MAX_STARTING
    }

    fn create(&mut self) -> Option<KeeperId> {
        if !self.can_create() {
            return None;
        }
        let id = KeeperId(random().max(1));
        match self.machine.create(id) {
            Ok((channel, journal)) => {
                self.links.insert(id, KeeperLink::new(Some(channel), journal, false));
                tracing::debug!(keeper = %id, "asked the supervisor for a keeper");
                self.starting.insert(id);
                Some(id)
            }
            Err(error) => {
                let shortage = Shortage::assumed("cannot start a keeper", &error);
                self.back_off(shortage.obstacle(&[&self.machine.keeper_dir.path]));
                None
            }
        }
    }

    /// The supervisor drops a request for which it cannot fork.
    fn note_failed_fork(&mut self, id: KeeperId) {
        let message = "waiting for a free process: the supervisor cannot start a keeper".into();
        let obstacle = Obstacle { kind: ObstacleKind::NoProcess, message };
        if let Some(allocation) = self.links[&id].allocation {
            self.table.hold_up_allocation(allocation, obstacle.clone());
        }
        self.back_off(obstacle);
    }

    fn back_off(&mut self, shortage: Obstacle) {
        self.retry_at.get_or_insert_with(|| Instant::now() + SHORTAGE_RETRY);
        if self.shortage.is_none() {
            tracing::warn!("{}", shortage.message);
        }
        self.shortage = Some(shortage);
    }

    /// Starts the cleanup after a keeper whose connection has closed.
    fn clean_up_after(&mut self, id: KeeperId) {
        // If its journal was ever deleted, the keeper has since written to a new one.
        if let Ok(latest) = journal::open(&self.machine.keeper_dir.journal(id)) {
            self.link(id).journal = latest.into();
        }
        if self.machine.clean_up_after(id, self.links[&id].journal.clone()).is_err() {
            self.awaiting_cleanup.push(id);
            self.retry_at.get_or_insert_with(|| Instant::now() + SHORTAGE_RETRY);
        }
    }
}
