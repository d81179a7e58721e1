//! The engine's thread: effects in, reports out.

use std::{
    mem,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use ganger_engine::{AttemptId, Effect, NodeInfo, Report};

use super::{
    Message,
    fleet::Fleet,
    link::{Link, Phase},
    restore::restore,
    watchdog::Watchdog,
};
use crate::protocol::Order;

/// How long the first effects wait for adopted keepers to answer.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(1);
/// How long a shutdown waits for idle processes to exit.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(5);

pub struct Worker<R> {
    fleet: Fleet,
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
    pub fn new(fleet: Fleet, node: NodeInfo, mail: Receiver<Message>, report: R) -> Self {
        Self {
            fleet,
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
        self.gather_while(ADOPTION_PATIENCE, |link| {
            matches!(link.phase, Phase::Unheard | Phase::Leaving) && link.adopted
        });
        loop {
            self.adopting = self.adopting && self.fleet.links.values().any(Link::may_hold_more);
            let undecided = mem::take(&mut self.undecided);
            for effect in undecided.into_iter().chain(mem::take(&mut self.effects)) {
                self.apply(effect);
            }
            self.fleet.settle();
            self.watchdog.tend(&mut self.fleet, Instant::now());
            self.deliver();
            if self.closing {
                return self.close();
            }
            self.gather(self.fleet.retry_at.into_iter().chain(self.watchdog.deadline()).min());
        }
    }

    fn close(mut self) {
        self.fleet.retire_empty();
        self.gather_while(SHUTDOWN_PATIENCE, |link| {
            link.phase == Phase::Leaving && link.held.is_empty()
        });
        let Fleet { mut links, site, .. } = self.fleet;
        for (id, _) in links.extract_if(|_, link| link.phase == Phase::Gone && link.held.is_empty())
        {
            site.folder.remove(id);
        }
        if links.values().all(|link| link.phase == Phase::Gone) {
            site.vacate(SHUTDOWN_PATIENCE);
        }
    }

    fn gather_while(&mut self, patience: Duration, awaited: impl Fn(&Link) -> bool) {
        let deadline = Instant::now() + patience;
        while self.fleet.links.values().any(&awaited) && Instant::now() < deadline {
            self.gather(Some(deadline));
        }
    }

    /// Waits for something to happen, and takes in all that has.
    fn gather(&mut self, deadline: Option<Instant>) {
        for id in self.fleet.site.wait(deadline) {
            self.fleet.listen(id);
        }
        for message in self.mail.try_iter() {
            match message {
                Message::Effects(effects) => self.effects.extend(effects),
                Message::Finding(id, finding) => self.fleet.conclude(id, finding),
                Message::Report(report) => self.fleet.book.reports.push(report),
                Message::BusyGpus(busy) => {
                    self.node.busy_gpus = busy;
                    self.fleet.book.reports.push(Report::Node(self.node.clone()));
                }
                Message::Visit(attempt, door) => {
                    let keeper = self.fleet.book.attempt(attempt).and_then(|known| known.keeper);
                    keeper
                        .into_iter()
                        .for_each(|id| self.fleet.order(id, &Order::Visit(attempt, door.clone())));
                }
                Message::Restore(reply) => drop(reply.send(restore(&mut self.fleet, &self.node))),
                Message::Shutdown => self.closing = true,
            }
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Start(start) if start.incarnation != self.node.incarnation => {}
            Effect::Start(start)
                if start.has_started && self.fleet.book.attempt(start.attempt).is_none() =>
            {
                self.fleet.book.decline(&start)
            }
            Effect::Start(start) => self.fleet.book.start(start),
            Effect::Stop(id, stop) => self.revoke(id, &Order::Stop(id, stop), effect),
            Effect::Withdraw(id) => self.revoke(id, &Order::Withdraw(id), effect),
            Effect::Forget(id) => self.fleet.forget(id),
            Effect::Release { job, run } => {
                self.fleet.book.reports.push(Report::Released { job, run });
            }
            Effect::SyncLog { job, run } => self.fleet.site.sync_log(job, run),
            Effect::Resync => {
                self.resynced = true;
                self.fleet.book.report_everything();
                self.fleet.book.reports.push(Report::Node(self.node.clone()));
                self.deliver();
            }
        }
    }

    fn revoke(&mut self, attempt: AttemptId, order: &Order, effect: Effect) {
        let known = self.fleet.book.attempt(attempt).map(|known| (known.keeper, known.allocation));
        let may_be_held = match known {
            Some((Some(keeper), _)) => return self.fleet.order(keeper, order),
            Some((None, allocation)) => allocation
                .and_then(|allocation| self.fleet.book.allocation(allocation))
                .is_some_and(|allocation| {
                    allocation.keepers.iter().any(|id| self.fleet.links[id].may_hold_more())
                }),
            None => self.adopting,
        };
        if may_be_held { self.undecided.push(effect) } else { self.fleet.book.withdraw(attempt) }
    }

    fn deliver(&mut self) {
        let reports = mem::take(&mut self.fleet.book.reports);
        if self.resynced && !reports.is_empty() {
            (self.report)(reports);
        }
    }
}
