//! A keeper: the process that runs one allocation's attempts, with or without a server.

mod allocation;
mod attempt;
mod context;
mod disk_guard;
mod held;
mod memory;
mod output;
mod peak;
mod progress;
mod runner_handle;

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

use self::{allocation::Allocation, attempt::Attempt, context::KeeperContext, held::HeldAttempts};
use crate::{
    keeper_id::KeeperId,
    process::Process,
    protocol::{
        Channel, KeeperDir, KeeperRequest, Order, Template,
        journal::{Header, Journal},
    },
    state::StateDirs,
    sys::{self, Signals},
    variables::KEEPER_VARIABLE,
};

const PERSIST_RETRY: Duration = Duration::from_secs(1);

/// Exit status 0 tells the supervisor that no process is left behind.
pub fn keeper_main(request: KeeperRequest) -> ! {
    exit(Keeper::new(request).map(Keeper::run).is_err().into())
}

struct Keeper {
    id: KeeperId,
    folder: KeeperDir,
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
    fn new(KeeperRequest { config, listener, journal }: KeeperRequest) -> io::Result<Self> {
        // In a session of its own, no process group can hold both its tasks and an outsider.
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(getpid()))?;
        rustix::thread::set_name(c"ganger-keeper")?;
        listener.set_nonblocking(true)?;
        let (signals, folder) = (Signals::take_over()?, KeeperDir::open(config.folder.into())?);
        let header = Header {
            marker: config.id,
            boot: BootId::current()?,
            keeper: Process::find(getpid()).ok_or(io::ErrorKind::NotFound)?,
            cgroups: config.cgroups,
        };
        let held = HeldAttempts::new(Journal::begin(journal, &header)?);
        header.cgroups.join();
        let dirs = StateDirs::new(folder.run_dir(), config.log_dir.as_ref());
        let context = KeeperContext::new(config.id, dirs, header.cgroups);
        Ok(Self {
            id: config.id,
            folder,
            signals,
            listener,
            engine: None,
            allocation: Allocation::new(held, config.clock, context),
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
            self.take_orders(now);
            if self.leaving {
                self.allocation.abandon("its keeper was told to stop", now);
            }
            self.allocation.advance(now);
            self.send_updates(now);
            let done = self.allocation.is_idle() && (self.leaving || self.engine.is_none());
            if done && (self.allocation.held.is_empty() || self.allocation.held.persist()) {
                break;
            }
            self.wait(done.then(|| now + PERSIST_RETRY));
        }
        self.allocation.leave_job();
        self.allocation.context.cgroups.leave();
        self.allocation.context.cgroups.remove();
        if self.allocation.held.is_empty() {
            self.folder.remove(self.id);
        }
    }

    /// The socket comes last, since that is what the server waits for.
    fn restore_files(&mut self) -> io::Result<()> {
        self.allocation.restore_log();
        self.folder = KeeperDir::open(self.folder.path.clone())?;
        self.allocation.held.restore_journal(&self.folder.journal(self.id))?;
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
            engine.send(&self.allocation.held.take_everything());
            self.engine = Some(engine);
        }
    }

    fn take_orders(&mut self, now: Instant) {
        let Some((orders, open)) = self.engine.as_mut().map(Channel::receive) else { return };
        for order in orders {
            match order {
                Order::Clock(clock) => self.allocation.clock = clock,
                Order::Template(template) => self.template = Some(template.into()),
                Order::Start(mut launch) => {
                    let template = self.template.clone().expect("a template precedes its starts");
                    launch.env.insert("PWD".into(), template.exec_env.workdir.clone());
                    launch.env.insert(KEEPER_VARIABLE.into(), self.id.to_string());
                    self.allocation.enqueue(launch, template);
                }
                Order::Stop(attempt, stop) => self.allocation.stop(attempt, stop, now),
                Order::Withdraw(attempt) => self.allocation.withdraw(attempt),
                Order::Forget(attempt) => self.allocation.held.forget(attempt),
                Order::Exec(attempt, socket_name) => self.allocation.visit(attempt, socket_name),
                Order::Retire => self.leaving = true,
            }
        }
        self.high_water = self.high_water.max(self.allocation.queued());
        if !open {
            self.engine = None;
        }
    }

    /// Successes are told in batches, but in time for the engine to refill the queue.
    fn send_updates(&mut self, now: Instant) {
        let half_used = self.allocation.queued() <= self.high_water / 2;
        if self.allocation.held.updates_due().is_some_and(|due| due <= now || half_used) {
            let updates = self.allocation.held.take_updates();
            self.high_water = self.allocation.queued();
            self.engine.iter_mut().for_each(|engine| engine.send(&updates));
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
        let deadlines = [self.allocation.deadline(), self.allocation.held.updates_due(), retry_at];
        sys::wait(&mut fds, deadlines.into_iter().flatten().min());
    }
}
