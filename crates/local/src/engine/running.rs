//! The handle on the engine's thread.

use std::{
    io, path,
    sync::{Arc, Mutex, mpsc},
    thread::{self, JoinHandle},
};

use ganger_api::Supervision;
use ganger_engine::{
    AttemptId, Connecting, Context, Effect, Meter, Plan, Reporter, Restoring, RunningEngine,
};
use ganger_linux::make_private;
use ganger_spec::JobId;
use rustix::event::{EventfdFlags, eventfd};

use super::{
    machine::Machine,
    mailbox::{Mailbox, Message},
    pool::KeeperPool,
    restore,
    worker::Worker,
};
use crate::{
    cleanup::Sweeper,
    gpu::{GpuWatch, Gpus},
    meter::{GPU_INTERVAL, MachineMeter},
    node::{self, Capacity},
    protocol::KeeperDir,
    session,
    state::{StateDirs, name_path},
};

/// The server's handle on the engine. Dropping it shuts the engine down, and leaves running
/// attempts to their keepers.
pub struct RunningLocalEngine {
    mailbox: Mailbox,
    thread: Option<JoinHandle<()>>,
    supervision: Arc<Mutex<Supervision>>,
    sweeper: Sweeper,
    meter: Arc<MachineMeter>,
    _gpu_watch: GpuWatch,
}

impl RunningLocalEngine {
    /// Starts the engine's thread, which adopts what earlier engines left running. It calls
    /// `report` from that thread, and not before the first [`Effect::Resync`].
    pub fn start(capacity: Capacity, context: Context, report: Reporter) -> io::Result<Self> {
        let Context { run_dir, log_dir, users, quotas, clock, .. } = context;
        let keepers = make_private(&run_dir.join("keepers")).and_then(KeeperDir::open);
        let keepers = keepers.map_err(name_path(&run_dir))?;
        if let Err(error) = restore::recover_orphans(&keepers) {
            tracing::warn!("cannot look for keepers whose files were deleted: {error}");
        }
        // If the folder is a link, that stays unresolved, so that the checkpoints are beside the
        // link.
        let log_dir = make_private(&log_dir)
            .and_then(|_| path::absolute(&log_dir))
            .map_err(name_path(&log_dir))?;
        let gpus = Gpus::find(capacity.gpus);
        let devices = gpus.devices.clone();
        let mut node =
            node::describe(capacity, devices.ids(), &run_dir).map_err(name_path(&run_dir))?;

        let (sender, mail) = mpsc::channel();
        let wakeup = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        let mailbox = Mailbox { sender, wakeup };
        let folder = KeeperDir::open(keepers.path.clone())?;
        let watchers_mailbox = mailbox.clone();
        let tell = move |busy| watchers_mailbox.post(Message::BusyGpus(busy));
        let meter =
            Arc::new(MachineMeter::new(KeeperDir::open(keepers.path.clone())?, gpus.clone()));
        let sample = {
            let meter = Arc::clone(&meter);
            let mailbox = mailbox.clone();
            move || {
                for report in meter.sample_gpus() {
                    mailbox.post(Message::Report(report));
                }
            }
        };
        let (_gpu_watch, busy) =
            GpuWatch::start(gpus, GPU_INTERVAL, move || folder.processes(), tell, sample)?;
        node.busy_gpus = busy;

        let mut dirs = StateDirs::new(keepers.run_dir(), &log_dir);
        dirs.users = users;
        let sweeper = Sweeper::start(dirs.clone())?;
        let machine = Machine::new(keepers, dirs, clock, mailbox.clone())?;
        let supervision = Arc::clone(&machine.supervision);
        let worker = Worker::new(KeeperPool::adopt(machine, devices, quotas)?, node, mail, report);
        let thread = thread::Builder::new().name("engine".into()).spawn(|| worker.run())?;
        Ok(Self { mailbox, thread: Some(thread), supervision, sweeper, meter, _gpu_watch })
    }
}

impl RunningEngine for RunningLocalEngine {
    fn apply(&self, effects: Vec<Effect>) {
        if !effects.is_empty() {
            self.meter.note(&effects);
            self.mailbox.post(Message::Effects(effects));
        }
    }

    fn meter(&self) -> Option<Meter> {
        let meter = Arc::clone(&self.meter);
        Some(Arc::new(move || meter.measure()))
    }

    fn exec(&self, plan: Arc<Plan>, attempt: AttemptId) -> Connecting {
        let mailbox = self.mailbox.clone();
        let start_relay = move |socket_name| mailbox.post(Message::Exec(attempt, socket_name));
        Box::pin(async move { session::to_new_relay(&plan, start_relay).await })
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

impl Drop for RunningLocalEngine {
    fn drop(&mut self) {
        self.mailbox.post(Message::Shutdown);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
