//! Messages to the engine's thread.

use std::{
    io,
    os::fd::OwnedFd,
    sync::{Arc, mpsc},
};

use ganger_engine::{AttemptId, Effect, Report};

use super::{dead_keeper::CleanupEvent, restore::Restored};
use crate::keeper_id::KeeperId;

pub enum Message {
    Effects(Vec<Effect>),
    CleanupEvent(KeeperId, CleanupEvent),
    /// From a thread that did slow work for the engine.
    Report(Report),
    BusyGpus(Vec<String>),
    Exec(AttemptId, String),
    Restore(mpsc::Sender<io::Result<Restored>>),
    Shutdown,
}

/// The way to reach the engine's thread, which sleeps in `epoll`.
#[derive(Clone)]
pub struct Mailbox {
    pub sender: mpsc::Sender<Message>,
    pub wakeup: Arc<OwnedFd>,
}

impl Mailbox {
    pub fn post(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            let _ = rustix::io::write(&self.wakeup, &1u64.to_ne_bytes());
        }
    }
}
