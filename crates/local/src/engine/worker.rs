//! The engine's thread: effects in, reports out.

use std::{
    mem,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use ganger_engine::{AttemptId, Effect, NodeInfo, Report};

use super::{
    link::{KeeperLink, KeeperPhase},
    mailbox::Message,
    pool::KeeperPool,
    restore,
    watchdog::Watchdog,
};
use crate::protocol::Order;

/// How long the first effects wait for adopted keepers to answer.
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a shutdown waits for idle processes to exit.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

/// The engine's event loop. It takes in effects and what keepers say, and calls `report` with what
/// has changed. Nothing is reported before the first [`Effect::Resync`].
pub struct Worker<R> {
    pool: KeeperPool,
    watchdog: Watchdog,
    node: NodeInfo,
    mail: Receiver<Message>,
    report: R,
    effects: Vec<Effect>,
    /// Stops of attempts that a silent keeper may hold, which cannot be called withdrawn yet.
    undecided: Vec<Effect>,
    /// Whether any adopted keeper is still silent.
    adopting: bool,
    resynced: bool,
    closing: bool,
}

impl<R: Fn(Vec<Report>)> Worker<R> {
    pub fn new(pool: KeeperPool, node: NodeInfo, mail: Receiver<Message>, report: R) -> Self {
        Self {
            pool,
            watchdog: Watchdog::default(),
            node,
            mail,
            report,
            effects: Vec::new(),
            undecided: Vec::new(),
            adopting: true,
            resynced: false,
            closing: false,
        }
    }

    pub fn run(mut self) {
        self.gather_while(ADOPTION_TIMEOUT, |link| {
            matches!(link.phase, KeeperPhase::Connecting | KeeperPhase::Leaving) && link.adopted
        });
        loop {
            self.adopting =
                self.adopting && self.pool.links.values().any(KeeperLink::may_hold_more);
            let undecided = mem::take(&mut self.undecided);
            for effect in undecided.into_iter().chain(mem::take(&mut self.effects)) {
                self.apply(effect);
            }
            self.pool.settle();
            self.watchdog.poll(&mut self.pool, Instant::now());
            self.deliver();
            if self.closing {
                return self.close();
            }
            let deadlines = [self.pool.retry_at, self.watchdog.deadline()];
            self.gather(deadlines.into_iter().flatten().min());
        }
    }

    fn close(mut self) {
        self.pool.retire_empty();
        self.gather_while(SHUTDOWN_TIMEOUT, |link| {
            link.phase == KeeperPhase::Leaving && link.held.is_empty()
        });
        let KeeperPool { mut links, machine, .. } = self.pool;
        for (id, _) in
            links.extract_if(|_, link| link.phase == KeeperPhase::Gone && link.held.is_empty())
        {
            machine.keeper_dir.remove(id);
        }
        if links.values().all(|link| link.phase == KeeperPhase::Gone) {
            machine.release(SHUTDOWN_TIMEOUT);
        }
    }

    fn gather_while(&mut self, timeout: Duration, awaited: impl Fn(&KeeperLink) -> bool) {
        let deadline = Instant::now() + timeout;
        while self.pool.links.values().any(&awaited) && Instant::now() < deadline {
            self.gather(Some(deadline));
        }
    }

    /// Waits for something to happen, and takes in all that has.
    fn gather(&mut self, deadline: Option<Instant>) {
        for id in self.pool.machine.wait(deadline) {
            self.pool.listen(id);
        }
        for message in self.mail.try_iter() {
            match message {
                Message::Effects(effects) => self.effects.extend(effects),
                Message::Cleanup(id, event) => self.pool.handle_cleanup_event(id, event),
                Message::Report(report) => self.pool.table.reports.push(report),
                Message::BusyGpus(busy) => {
                    self.node.busy_gpus = busy;
                    self.pool.table.reports.push(Report::Node(self.node.clone()));
                }
                Message::Exec(attempt, socket_name) => {
                    let keeper = self.pool.table.attempt(attempt).and_then(|known| known.keeper);
                    if let Some(keeper) = keeper {
                        self.pool.order(keeper, &Order::Exec(attempt, socket_name));
                    }
                }
                Message::Restore(reply) => {
                    drop(reply.send(restore::restore(&mut self.pool, &self.node)))
                }
                Message::Shutdown => self.closing = true,
            }
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Start(start) if start.incarnation != self.node.incarnation => {}
            Effect::Start(start)
                if start.has_started && self.pool.table.attempt(start.attempt).is_none() =>
            {
                self.pool.table.decline(&start)
            }
            Effect::Start(start) => self.pool.table.start(start),
            Effect::Stop(id, stop) => self.revoke(id, &Order::Stop(id, stop), effect),
            Effect::Withdraw(id) => self.revoke(id, &Order::Withdraw(id), effect),
            Effect::Forget(id) => self.pool.forget(id),
            Effect::Resized { .. } => {}
            Effect::Release { job, run } => {
                self.pool.table.reports.push(Report::Released { job, run });
            }
            Effect::AskEviction(request) => {
                self.pool
                    .table
                    .reports
                    .push(Report::EvictionAnswered { request, spared: Vec::new() });
            }
            Effect::SyncLog { job, run } => self.pool.machine.sync_log(job, run),
            Effect::ReadItems(request) => self.pool.machine.read_items(*request),
            Effect::AskForNodes(_) => {}
            Effect::Resync => {
                self.resynced = true;
                self.pool.table.report_everything();
                self.pool.table.reports.push(Report::Node(self.node.clone()));
                self.deliver();
            }
        }
    }

    /// Passes a stop or a withdrawal to the attempt's keeper. If no keeper can have the attempt, it
    /// is withdrawn here.
    fn revoke(&mut self, attempt: AttemptId, order: &Order, effect: Effect) {
        if let Some(keeper) = self.pool.table.attempt(attempt).and_then(|known| known.keeper) {
            self.pool.order(keeper, order);
        } else if self.may_be_with_silent_keeper(attempt) {
            self.undecided.push(effect);
        } else {
            self.pool.table.withdraw(attempt);
        }
    }

    /// Whether an adopted keeper that has not yet answered may hold the attempt.
    fn may_be_with_silent_keeper(&mut self, attempt: AttemptId) -> bool {
        let Some(known) = self.pool.table.attempt(attempt) else { return self.adopting };
        let Some(allocation) = known.allocation else { return false };
        self.pool
            .table
            .allocation(allocation)
            .is_some_and(|state| state.keepers.iter().any(|id| self.pool.links[id].may_hold_more()))
    }

    fn deliver(&mut self) {
        let reports = mem::take(&mut self.pool.table.reports);
        if self.resynced && !reports.is_empty() {
            (self.report)(reports);
        }
    }
}
