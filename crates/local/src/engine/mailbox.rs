//! Messages to the engine's thread.

use std::{
    io,
    os::fd::OwnedFd,
    path::PathBuf,
    sync::{Arc, mpsc},
};

use ganger_engine::{AttemptId, Effect, Report};

use super::dead_keeper::CleanupEvent;
use crate::keeper_id::KeeperId;

/// Something for the engine's thread to act on.
pub enum Message {
    Effects(Vec<Effect>),
    Cleanup(KeeperId, CleanupEvent),
    /// A report from a thread that did slow work for the engine.
    Report(Report),
    BusyGpus(Vec<String>),
    /// Starts a session's relay in the attempt, with the name of the socket that it is to connect
    /// to.
    Exec(AttemptId, String),
    Restore(mpsc::Sender<io::Result<Restored>>),
    Shutdown,
}

/// The way to reach the engine's thread, which sleeps in `epoll`.
#[derive(Clone)]
pub struct Mailbox {
    pub sender: mpsc::Sender<Message>,
    /// An eventfd in that thread's `epoll` set.
    pub wakeup: Arc<OwnedFd>,
}

impl Mailbox {
    pub fn post(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
        }
    }
}

/// The reply to [`Message::Restore`].
#[derive(Default)]
pub struct Restored {
    /// The sockets that keepers have been told to make again.
    pub sockets: Vec<PathBuf>,
    /// Whether anything was missing.
    pub was_needed: bool,
}
