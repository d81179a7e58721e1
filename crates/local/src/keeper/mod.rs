//! A keeper: the process that runs one allocation's attempts, with or without a server.
//!
//! The loop here talks to the engine. `allocation` starts attempts in order, `attempt` follows one
//! to its end, and `held` records their progress in the journal.

mod allocation;
mod attempt;
mod context;
mod disk_guard;
mod held;
mod log_file;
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

use self::{allocation::Allocation, context::KeeperContext, held::HeldAttempts};
use crate::{
    keeper_id::KeeperId,
    process::Process,
    protocol::{
        Channel, KeeperDir, KeeperRequest, Order, Received, Template,
        journal::{Header, Journal},
    },
    state::StateDirs,
    sys::{self, Signals},
    variables::KEEPER_VARIABLE,
};

const PERSIST_RETRY: Duration = Duration::from_secs(1);

/// Runs a keeper in a fork of the supervisor. Exit status 0 tells the supervisor that no process is
/// left behind.
pub fn keeper_main(request: KeeperRequest) -> ! {
    let Ok(keeper) = Keeper::new(request) else { exit(1) };
    keeper.run();
    exit(0)
}

/// The keeper's event loop, which has one thread and never blocks on its engine.
///
/// Whatever it tells the engine is in its journal first, so it can go on when the server has gone,
/// and a later server can adopt it. It exits when it has nothing to run, and either has no engine
/// or has been told to.
struct Keeper {
    id: KeeperId,
    keeper_dir: KeeperDir,
    signals: Signals,
    listener: UnixListener,
    engine: Option<Channel>,
    allocation: Allocation,
    /// The template of the starts that arrive next.
    template: Option<Rc<Template>>,
    /// The queue's greatest length since the engine was last sent updates.
    longest_queue: usize,
    /// Whether the keeper has been told to exit.
    leaving: bool,
}

impl Keeper {
    fn new(KeeperRequest { config, listener, journal }: KeeperRequest) -> io::Result<Self> {
        // In a session of its own, no process group can hold both its tasks and an outsider.
        rustix::process::setsid()?;
        rustix::process::set_child_subreaper(Some(getpid()))?;
        rustix::thread::set_name(c"ganger-keeper")?;
        listener.set_nonblocking(true)?;
        let signals = Signals::take_over()?;
        let keeper_dir = KeeperDir::open(config.keeper_dir.into())?;
        let header = Header {
            marker: config.id,
            boot: BootId::current()?,
            keeper: Process::find(getpid()).ok_or(io::ErrorKind::NotFound)?,
            cgroups: config.cgroups,
        };
        let held = HeldAttempts::new(Journal::begin(journal, &header)?);
        header.cgroups.join();
        let dirs = StateDirs::new(keeper_dir.run_dir(), config.log_dir.as_ref());
        let context = KeeperContext::new(config.id, dirs, header.cgroups);
        Ok(Self {
            id: config.id,
            keeper_dir,
            signals,
            listener,
            engine: None,
            allocation: Allocation::new(held, config.clock, context),
            template: None,
            longest_queue: 0,
            leaving: false,
        })
    }

    fn run(mut self) {
        loop {
            let now = Instant::now();
            // Signals are read before children are reaped: when a whole machine is told to stop, a
            // task's death is a loss.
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
            self.wait(if done { Some(now + PERSIST_RETRY) } else { None });
        }
        self.allocation.leave_job();
        self.allocation.context.cgroups.leave();
        self.allocation.context.cgroups.remove();
        if self.allocation.held.is_empty() {
            self.keeper_dir.remove(self.id);
        }
    }

    /// Makes the log, the journal and the socket again. The socket comes last, since that is what
    /// the server waits for.
    fn restore_files(&mut self) -> io::Result<()> {
        self.allocation.restore_log();
        self.keeper_dir = KeeperDir::open(self.keeper_dir.path.clone())?;
        self.allocation.held.restore_journal(&self.keeper_dir.journal(self.id))?;
        if !self.keeper_dir.socket_path(self.id).exists() {
            let listener = self.keeper_dir.listen(self.id)?;
            listener.set_nonblocking(true)?;
            self.listener = listener;
        }
        Ok(())
    }

    /// The newest connection is the only server's, so it replaces any other.
    fn accept(&mut self) {
        while let Ok(mut engine) =
            self.listener.accept().and_then(|(socket, _)| Channel::new(socket))
        {
            engine.send(&self.allocation.held.take_everything());
            self.engine = Some(engine);
        }
    }

    fn take_orders(&mut self, now: Instant) {
        let Some(engine) = &mut self.engine else { return };
        let Received { messages: orders, is_open } = engine.receive();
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
                Order::Exec(attempt, socket_name) => self.allocation.exec(attempt, socket_name),
                Order::Retire => self.leaving = true,
            }
        }
        self.longest_queue = self.longest_queue.max(self.allocation.queued());
        if !is_open {
            self.engine = None;
        }
    }

    /// Successes are told in batches, but in time for the engine to refill the queue.
    fn send_updates(&mut self, now: Instant) {
        let half_used = self.allocation.queued() <= self.longest_queue / 2;
        if self.allocation.held.updates_due().is_some_and(|due| due <= now || half_used) {
            let updates = self.allocation.held.take_updates();
            self.longest_queue = self.allocation.queued();
            if let Some(engine) = &mut self.engine {
                engine.send(&updates);
            }
        }
        if let Some(engine) = &mut self.engine {
            engine.flush();
        }
    }

    fn wait(&self, retry_at: Option<Instant>) {
        let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut fds = vec![readable(self.signals.as_fd()), readable(self.listener.as_fd())];
        fds.extend(self.engine.as_ref().map(Channel::interest));
        if let Some(attempt) = self.allocation.attempt() {
            fds.extend(attempt.watched().map(readable));
            fds.extend(attempt.channel().map(Channel::interest));
        }
        let deadlines = [self.allocation.deadline(), self.allocation.held.updates_due(), retry_at];
        sys::wait(&mut fds, deadlines.into_iter().flatten().min());
    }
}
