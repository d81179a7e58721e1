//! A keeper: the process that runs one allocation's attempts, with or without a server.

mod allocation;
mod announcer;
mod attempt;
mod command;
mod disk_guard;
mod home;
mod ledger;
mod memory;
mod output;
mod peak;
mod pod;
pub mod probe;
mod stopping;
mod turns;

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixListener},
    process::exit,
    rc::Rc,
    time::{Duration, Instant},
};

use ganger_linux::BootId;
use rustix::{
    event::{PollFd, PollFlags},
    process::getpid,
};

use self::{allocation::Allocation, attempt::Attempt, home::Home, ledger::Ledger};
pub use self::{
    command::{Setting, Wiring, cannot_start, could_not_start, find, script, too_large},
    stopping::{STUCK_AFTER, StopRule, Stopping, native},
};
use crate::{
    folder::Folder,
    journal::{Header, Journal},
    launch::{MARKER_VARIABLE, Template},
    pod::Places,
    process::Process,
    protocol::{Channel, KeeperId, Order},
    supervisor::Request,
    sys::{self, Signals},
};

const PERSIST_RETRY: Duration = Duration::from_secs(1);

/// Exit status 0 tells the supervisor that no process is left behind.
pub fn main(request: Request) -> ! {
    exit(Keeper::new(request).map(Keeper::run).is_err().into())
}

struct Keeper {
    id: KeeperId,
    folder: Folder,
    signals: Signals,
    listener: UnixListener,
    engine: Option<Channel>,
    allocation: Allocation,
    template: Option<Rc<Template>>,
    /// The queue's greatest length since the engine last had news.
    high_water: usize,
    leaving: bool,
}

impl Keeper {
    fn new(Request { charter, listener, journal }: Request) -> io::Result<Self> {
        // In a session of its own, no process group can hold both its tasks and an outsider.
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(getpid()))?;
        rustix::thread::set_name(c"ganger-keeper")?;
        listener.set_nonblocking(true)?;
        let (signals, folder) = (Signals::take_over()?, Folder::open(charter.folder.into())?);
        let header = Header {
            marker: charter.id,
            boot: BootId::current()?,
            keeper: Process::find(getpid()).ok_or(io::ErrorKind::NotFound)?,
            cgroups: charter.cgroups,
        };
        let ledger = Ledger::new(Journal::begin(journal, &header)?);
        header.cgroups.join();
        let places = Places::new(folder.run_dir(), charter.log_dir.as_ref());
        let home = Home::new(charter.id, places, header.cgroups);
        Ok(Self {
            id: charter.id,
            folder,
            signals,
            listener,
            engine: None,
            allocation: Allocation::new(ledger, charter.clock, home),
            template: None,
            high_water: 0,
            leaving: false,
        })
    }

    fn run(mut self) {
        loop {
            let now = Instant::now();
            // Before reaping: when a whole machine is told to stop, a task's death is a loss.
            let signalled = self.signals.drain();
            self.leaving |= signalled.to_stop;
            if signalled.to_restore {
                // If this fails, the next server ends the attempt instead of adopting it.
                let _ = self.restore_files();
            }
            self.accept();
            self.obey(now);
            if self.leaving {
                self.allocation.abandon("its keeper was told to stop", now);
            }
            self.allocation.advance(now);
            self.tell(now);
            let done = self.allocation.is_idle() && (self.leaving || self.engine.is_none());
            if done && (self.allocation.ledger.is_empty() || self.allocation.ledger.persist()) {
                break;
            }
            self.wait(done.then(|| now + PERSIST_RETRY));
        }
        self.allocation.leave_job();
        self.allocation.home.cgroups.leave();
        self.allocation.home.cgroups.remove();
        if self.allocation.ledger.is_empty() {
            self.folder.remove(self.id);
        }
    }

    /// The socket comes last, since that is what the server waits for.
    fn restore_files(&mut self) -> io::Result<()> {
        self.allocation.restore_log();
        self.folder = Folder::open(self.folder.path.clone())?;
        self.allocation.ledger.restore_journal(&self.folder.journal(self.id))?;
        if !self.folder.socket_path(self.id).exists() {
            let listener = self.folder.listen(self.id)?;
            listener.set_nonblocking(true)?;
            self.listener = listener;
        }
        Ok(())
    }

    /// The newest connection is the only server's, so it replaces any other.
    fn accept(&mut self) {
        while let Ok(mut engine) = self.listener.accept().and_then(|(s, _)| Channel::new(s)) {
            engine.send(&self.allocation.ledger.take_everything());
            self.engine = Some(engine);
        }
    }

    fn obey(&mut self, now: Instant) {
        let Some((orders, open)) = self.engine.as_mut().map(Channel::receive) else { return };
        for order in orders {
            match order {
                Order::Clock(clock) => self.allocation.clock = clock,
                Order::Template(template) => self.template = Some(template.into()),
                Order::Start(mut launch) => {
                    let template = self.template.clone().expect("a template precedes its starts");
                    launch.env.insert("PWD".into(), template.setting.workdir.clone());
                    launch.env.insert(MARKER_VARIABLE.into(), self.id.to_string());
                    self.allocation.enqueue(launch, template);
                }
                Order::Stop(attempt, stop) => self.allocation.stop(attempt, stop, now),
                Order::Withdraw(attempt) => self.allocation.withdraw(attempt),
                Order::Forget(attempt) => self.allocation.ledger.forget(attempt),
                Order::Visit(attempt, door) => self.allocation.visit(attempt, door),
                Order::Retire => self.leaving = true,
            }
        }
        self.high_water = self.high_water.max(self.allocation.queued());
        if !open {
            self.engine = None;
        }
    }

    /// Successes are told in batches, but in time for the engine to refill the queue.
    fn tell(&mut self, now: Instant) {
        let half_used = self.allocation.queued() <= self.high_water / 2;
        if self.allocation.ledger.news_due().is_some_and(|due| due <= now || half_used) {
            let news = self.allocation.ledger.take_news();
            self.high_water = self.allocation.queued();
            self.engine.iter_mut().for_each(|engine| engine.send(&news));
        }
        self.engine.iter_mut().for_each(Channel::flush);
    }

    fn wait(&self, retry_at: Option<Instant>) {
        let readable = [self.signals.as_fd(), self.listener.as_fd()]
            .into_iter()
            .chain(self.allocation.attempt().into_iter().flat_map(Attempt::watched));
        let mut fds: Vec<_> =
            readable.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let runner = self.allocation.attempt().and_then(Attempt::channel);
        fds.extend(self.engine.iter().chain(runner).map(Channel::interest));
        let deadlines = [self.allocation.deadline(), self.allocation.ledger.news_due(), retry_at];
        sys::wait(&mut fds, deadlines.into_iter().flatten().min());
    }
}
