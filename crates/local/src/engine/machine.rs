//! What the engine needs of the machine: making keepers, reaching them, and waiting for them.

use std::{
    fs::File,
    io,
    os::fd::OwnedFd,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use ganger_api::Supervision;
use ganger_engine::{Clock, ItemsRequest, Report, log};
use ganger_linux::{BootId, is_at};
use ganger_spec::JobId;
use rustix::{
    buffer::spare_capacity,
    event::epoll::{self, EventData, EventFlags},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use super::{
    dead_keeper::{self},
    mailbox::{Mailbox, Message},
};
use crate::{
    cgroup::{CgroupSource, Hierarchy},
    cleanup::clean_up_after_forgotten,
    keeper_id::KeeperId,
    protocol::{Channel, KeeperConfig, KeeperDir, KeeperRequest, Order, journal},
    state::{StateDirs, items_of},
    supervisor::SupervisorHandle,
    sys,
};

/// The mailbox's place among the keepers' ids.
const MAILBOX: u64 = 0;

/// The IO behind the [pool](super::pool::KeeperPool): the keepers' files, the supervisor, the
/// `epoll` set, and threads for slow work.
pub struct Machine {
    pub keeper_dir: KeeperDir,
    /// The folder of logs, held open in order to tell when it has been made anew.
    logs: File,
    pub clock: Clock,
    cgroups: CgroupSource,
    /// What `cgroups` amounts to, for other threads to read.
    pub supervision: Arc<Mutex<Supervision>>,
    dirs: StateDirs,
    boot: BootId,

    mailbox: Mailbox,
    epoll: OwnedFd,
    supervisor: Option<SupervisorHandle>,
}

impl Machine {
    pub fn new(
        keeper_dir: KeeperDir,
        dirs: StateDirs,
        clock: Clock,
        mailbox: Mailbox,
    ) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        // Edge-triggered, so each write wakes the engine and the descriptor is never read.
        let flags = EventFlags::IN | EventFlags::ET;
        epoll::add(&epoll, &mailbox.wakeup, EventData::new_u64(MAILBOX), flags)?;
        clean_up_after_forgotten(dirs.clone(), &keeper_dir)?;
        raise_open_files();
        let cgroups = CgroupSource::find();
        Ok(Self {
            keeper_dir,
            logs: File::open(dirs.log_dir())?,
            clock,
            dirs,
            boot: BootId::current()?,
            supervision: Arc::new(Mutex::new(cgroups.describe())),
            cgroups,
            mailbox,
            epoll,
            supervisor: None,
        })
    }

    /// Sleeps until there is mail, a keeper's socket is ready or the deadline comes. Returns those
    /// keepers.
    pub fn wait(&self, deadline: Option<Instant>) -> Vec<KeeperId> {
        let mut events = Vec::with_capacity(256);
        let _ =
            epoll::wait(&self.epoll, spare_capacity(&mut events), sys::timeout(deadline).as_ref());
        events
            .iter()
            .map(|event| event.data.u64())
            .filter(|id| *id != MAILBOX)
            .map(KeeperId)
            .collect()
    }

    /// Says whether the folder of logs has been made anew since the last call.
    pub fn reopen_log_dir(&mut self) -> io::Result<bool> {
        if is_at(&self.logs, self.dirs.log_dir()) {
            return Ok(false);
        }
        self.logs = File::open(self.dirs.log_dir())?;
        Ok(true)
    }

    /// Asks for a keeper. Returns the connection to it, and its journal to read.
    pub fn create(&mut self, id: KeeperId) -> io::Result<(Channel, File)> {
        self.try_create(id).inspect_err(|_| self.keeper_dir.remove(id))
    }

    fn try_create(&mut self, id: KeeperId) -> io::Result<(Channel, File)> {
        let config = KeeperConfig {
            id,
            keeper_dir: self.keeper_dir.path.clone().into(),
            log_dir: self.dirs.log_dir().into(),
            cgroups: self.cgroups.for_keeper(id),
            clock: self.clock,
        };
        let path = self.keeper_dir.journal(id);
        let request = KeeperRequest {
            config,
            journal: journal::create(&path)?,
            listener: self.keeper_dir.listen(id)?,
        };
        // The journal is opened anew, because a duplicate would share the keeper's lock.
        let ends = (self.connect(id)?, journal::open(&path)?);
        match self.supervisor.as_ref().map(|supervisor| supervisor.request(&request)) {
            Some(Ok(())) => {}
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => return Err(error),
            Some(Err(_)) | None => {
                self.start_supervisor()?.request(&request)?;
            }
        }
        Ok(ends)
    }

    fn start_supervisor(&mut self) -> io::Result<&SupervisorHandle> {
        if let Some(scope) = self.cgroups.scope() {
            let started = match self.supervisor.take().and_then(SupervisorHandle::failure) {
                Some(failure) => Err(failure),
                None => SupervisorHandle::spawn_in(scope),
            };
            match started {
                Ok(supervisor) => return Ok(self.supervisor.insert(supervisor)),
                Err(error)
                    if error.kind() != io::ErrorKind::NotFound
                        && error.raw_os_error().is_some() =>
                {
                    return Err(error);
                }
                Err(refusal) => {
                    tracing::warn!(
                        "systemd gives tasks no cgroup, so their memory is measured: {refusal}"
                    );
                    self.cgroups = CgroupSource::Own(Hierarchy::default());
                    *self.supervision.lock().expect("nothing panics under this lock") =
                        self.cgroups.describe();
                }
            }
        }
        Ok(self.supervisor.insert(SupervisorHandle::spawn()?))
    }

    pub fn connect(&self, id: KeeperId) -> io::Result<Channel> {
        let mut channel = Channel::new(self.keeper_dir.connect(id)?)?;
        let flags = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
        epoll::add(&self.epoll, &channel, EventData::new_u64(id.0), flags)?;
        channel.send(&Order::Clock(self.clock));
        channel.flush();
        Ok(channel)
    }

    /// Starts a thread that cleans up after a keeper, and whose events come by mail.
    pub fn clean_up_after(&self, id: KeeperId, journal: Arc<File>) -> io::Result<()> {
        let boot = self.boot;
        let mailbox = self.mailbox.clone();
        let tell = move |event| mailbox.post(Message::Cleanup(id, event));
        let dirs = self.dirs.clone();
        let cleanup = move || dead_keeper::clean_up_after(id, &journal, boot, &dirs, tell);
        thread::Builder::new().name("keeper-cleanup".into()).spawn(cleanup).map(drop)
    }

    /// Syncs a job's log on a thread of its own, so that a slow sync delays no other job.
    pub fn sync_log(&self, job: JobId, run: u32) {
        let log_dir = self.dirs.log_dir().to_owned();
        let mailbox = self.mailbox.clone();
        let sync = move || {
            let outcome = log::sync(&log_dir, job).map_err(|error| error.to_string());
            mailbox.post(Message::Report(Report::LogSynced { job, run, outcome }));
        };
        run_apart("log-sync", sync);
    }

    pub fn read_items(&self, request: ItemsRequest) {
        let dirs = self.dirs.clone();
        let mailbox = self.mailbox.clone();
        let read = move || {
            let items = items_of(&dirs, &request);
            mailbox.post(Message::Report(Report::ItemsRead(request.attempt, items)));
        };
        run_apart("items", read);
    }

    /// Lets the supervisor exit and gives up the cgroups. No keeper may remain.
    pub fn release(self, timeout: Duration) {
        if let Some(supervisor) = self.supervisor {
            supervisor.shut_down(timeout);
        }
        self.cgroups.release();
    }
}

/// Does work that may block on a thread of its own.
fn run_apart(name: &str, work: impl FnOnce() + Clone + Send + 'static) {
    if thread::Builder::new().name(name.into()).spawn(work.clone()).is_err() {
        // A machine that has no thread to give may have none until jobs end.
        work();
    }
}

/// Raises the limit on descriptors, since each keeper costs two.
fn raise_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
