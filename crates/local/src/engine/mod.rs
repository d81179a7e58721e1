//! The server's side of supervision.

mod book;
mod fleet;
mod link;
mod remains;
mod restore;
mod site;
mod watchdog;
mod worker;

use std::{
    io,
    os::fd::OwnedFd,
    path::{self, Path},
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};

use ganger_api::Supervision;
use ganger_engine::{
    AttemptId, Connecting, Context, Effect, Plan, Report, Reporter, Restoring, RunningEngine,
};
use ganger_linux::make_private;
use ganger_spec::JobId;
use rustix::event::{EventfdFlags, eventfd};

use self::{fleet::Fleet, remains::Finding, restore::Restored, site::Site, worker::Worker};
use crate::{
    Capacity,
    checkpoint::Sweeper,
    folder::Folder,
    gpu::{Gpus, Watch},
    node,
    pod::Places,
    protocol::KeeperId,
    session,
};

/// How often real GPUs are checked for processes from outside.
const GPU_INTERVAL: Duration = Duration::from_secs(3);

/// Runs attempts on this machine. Dropping it shuts it down.
pub struct Running {
    mailbox: Mailbox,
    thread: Option<JoinHandle<()>>,
    supervision: Arc<Mutex<Supervision>>,
    sweeper: Sweeper,
    _gpu_watch: Watch,
}

impl Running {
    /// Starts the engine's thread, which adopts what earlier engines left running. It calls
    /// `report` from that thread, and not before the first [`Effect::Resync`].
    pub fn start(capacity: Capacity, context: Context, report: Reporter) -> io::Result<Self> {
        let Context { run_dir, log_dir, users, quotas, clock, .. } = context;
        let keepers = make_private(&run_dir.join("keepers")).and_then(Folder::open);
        let keepers = keepers.map_err(about(&run_dir))?;
        if let Err(error) = restore::recover_orphans(&keepers) {
            tracing::warn!("cannot look for keepers whose files were deleted: {error}");
        }
        // If it is a link, that stays unresolved, so that the checkpoints are beside the link.
        let log_dir = make_private(&log_dir)
            .and_then(|_| path::absolute(&log_dir))
            .map_err(about(&log_dir))?;
        let gpus = Gpus::find(capacity.gpus);
        let devices = gpus.devices.clone();
        let mut node =
            node::describe(capacity, devices.ids(), &run_dir).map_err(about(&run_dir))?;

        let (sender, mail) = mpsc::channel();
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        let mailbox = Mailbox { sender, bell };
        let (folder, watchers_mailbox) = (Folder::open(keepers.path.clone())?, mailbox.clone());
        let tell = move |busy| watchers_mailbox.post(Message::BusyGpus(busy));
        let (_gpu_watch, busy) =
            Watch::start(gpus, GPU_INTERVAL, move || folder.processes(), tell)?;
        node.busy_gpus = busy;

        let mut places = Places::new(keepers.run_dir(), &log_dir);
        places.users = users;
        let sweeper = Sweeper::start(places.clone())?;
        let site = Site::new(keepers, places, clock, mailbox.clone())?;
        let supervision = Arc::clone(&site.supervision);
        let worker = Worker::new(Fleet::adopt(site, devices, quotas)?, node, mail, report);
        let thread = thread::Builder::new().name("engine".into()).spawn(|| worker.run())?;
        Ok(Self { mailbox, thread: Some(thread), supervision, sweeper, _gpu_watch })
    }
}

impl RunningEngine for Running {
    fn apply(&self, effects: Vec<Effect>) {
        if !effects.is_empty() {
            self.mailbox.post(Message::Effects(effects));
        }
    }

    fn exec(&self, plan: Arc<Plan>, attempt: AttemptId) -> Connecting {
        let mailbox = self.mailbox.clone();
        let invite = move |door| mailbox.post(Message::Visit(attempt, door));
        Box::pin(async move { session::connect::to_new_helper(&plan, invite).await })
    }

    /// The next engine deletes the checkpoints that this one does not get to.
    fn discard(&self, job: JobId) {
        self.sweeper.discard(job);
    }

    fn restore_files(&self) -> Option<Restoring> {
        let (reply, restored) = mpsc::channel();
        self.mailbox.post(Message::Restore(reply));
        Some(Box::new(move || restore::wait(&restored)))
    }

    fn supervision(&self) -> Option<Supervision> {
        Some(self.supervision.lock().expect("nothing panics under this lock").clone())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.mailbox.post(Message::Shutdown);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

enum Message {
    Effects(Vec<Effect>),
    Finding(KeeperId, Finding),
    /// From a thread that did slow work for the engine.
    Report(Report),
    BusyGpus(Vec<String>),
    Visit(AttemptId, String),
    Restore(mpsc::Sender<io::Result<Restored>>),
    Shutdown,
}

/// The way to reach the engine's thread, which sleeps in `epoll`.
#[derive(Clone)]
struct Mailbox {
    sender: mpsc::Sender<Message>,
    bell: Arc<OwnedFd>,
}

impl Mailbox {
    fn post(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }
}

/// Makes an error name the path that it is about.
fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
