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
use ganger_engine::{Clock, Report, log};
use ganger_linux::BootId;
use ganger_spec::JobId;
use rustix::{
    buffer::spare_capacity,
    event::epoll::{self, EventData, EventFlags},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};

use super::{Mailbox, Message, remains};
use crate::{
    cgroup::{CgroupSource, Hierarchy},
    folder::Folder,
    journal,
    pod::Places,
    protocol::{Channel, KeeperId, Order},
    supervisor::{self, Charter, Request},
    sys,
};

/// The mailbox's place among the keepers' ids.
const MAILBOX: u64 = 0;

pub struct Site {
    pub folder: Folder,
    /// Held open in order to tell when it has been made anew.
    pub logs: Folder,
    pub clock: Clock,
    cgroups: CgroupSource,
    /// What `cgroups` amounts to, for other threads to read.
    pub supervision: Arc<Mutex<Supervision>>,
    places: Places,
    boot: BootId,

    mailbox: Mailbox,
    epoll: OwnedFd,
    supervisor: Option<supervisor::Handle>,
}

impl Site {
    pub fn new(folder: Folder, places: Places, clock: Clock, mailbox: Mailbox) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        // Edge-triggered, so each ring of the bell wakes the engine and it is never read.
        let flags = EventFlags::IN | EventFlags::ET;
        epoll::add(&epoll, &mailbox.bell, EventData::new_u64(MAILBOX), flags)?;
        places.clone().clean_up_after_forgotten(&folder)?;
        raise_open_files();
        let cgroups = CgroupSource::find();
        Ok(Self {
            folder,
            logs: Folder::open(places.log_dir().into())?,
            clock,
            places,
            boot: BootId::current()?,
            supervision: Arc::new(Mutex::new(cgroups.describe())),
            cgroups,
            mailbox,
            epoll,
            supervisor: None,
        })
    }

    /// Sleeps until there is mail, a keeper stirs or the deadline comes. Returns those keepers.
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

    /// Asks for a keeper. Returns the connection to it, and its journal to read.
    pub fn create(&mut self, id: KeeperId) -> io::Result<(Channel, File)> {
        self.try_create(id).inspect_err(|_| self.folder.remove(id))
    }

    fn try_create(&mut self, id: KeeperId) -> io::Result<(Channel, File)> {
        let charter = Charter {
            id,
            folder: self.folder.path.clone().into(),
            log_dir: self.places.log_dir().into(),
            cgroups: self.cgroups.for_keeper(id),
            clock: self.clock,
        };
        let path = self.folder.journal(id);
        let request = Request {
            charter,
            journal: journal::create(&path)?,
            listener: self.folder.listen(id)?,
        };
        // Opened anew, because a duplicate would share the keeper's lock.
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

    fn start_supervisor(&mut self) -> io::Result<&supervisor::Handle> {
        if let Some(scope) = self.cgroups.scope() {
            let started = match self.supervisor.take().and_then(supervisor::Handle::failure) {
                Some(failure) => Err(failure),
                None => supervisor::Handle::spawn_in(scope),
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
        Ok(self.supervisor.insert(supervisor::Handle::spawn()?))
    }

    pub fn connect(&self, id: KeeperId) -> io::Result<Channel> {
        let mut channel = Channel::new(self.folder.connect(id)?)?;
        let flags = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
        epoll::add(&self.epoll, &channel, EventData::new_u64(id.0), flags)?;
        channel.send(&Order::Clock(self.clock));
        channel.flush();
        Ok(channel)
    }

    /// Starts an inquest, whose findings come by mail.
    pub fn examine(&self, id: KeeperId, journal: Arc<File>) -> io::Result<()> {
        let (boot, mailbox) = (self.boot, self.mailbox.clone());
        let tell = move |finding| mailbox.post(Message::Finding(id, finding));
        let places = self.places.clone();
        let inquest = move || remains::examine(id, &journal, boot, &places, tell);
        thread::Builder::new().name("inquest".into()).spawn(inquest).map(drop)
    }

    /// Syncs a job's log on a thread of its own, so that a slow sync delays no other job.
    pub fn sync_log(&self, job: JobId, run: u32) {
        let (log_dir, mailbox) = (self.places.log_dir().to_owned(), self.mailbox.clone());
        let sync = move || {
            let outcome = log::sync(&log_dir, job).map_err(|error| error.to_string());
            mailbox.post(Message::Report(Report::LogSynced { job, run, outcome }));
        };
        if thread::Builder::new().name("log-sync".into()).spawn(sync.clone()).is_err() {
            // A machine that has no thread to give may have none until jobs end.
            sync();
        }
    }

    /// For when no keeper remains.
    pub fn vacate(self, patience: Duration) {
        if let Some(supervisor) = self.supervisor {
            supervisor.dismiss(patience);
        }
        self.cgroups.release();
    }
}

/// Each keeper costs two descriptors.
fn raise_open_files() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
