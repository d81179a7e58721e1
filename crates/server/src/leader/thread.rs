//! Starting and stopping the thread that leads whenever it may.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::Context;
use ganger_controller::schema;
use ganger_store::{Snapshots, Sqlite};
use tokio::sync::{Notify, watch};

use super::{
    election,
    lead::{OpenStore, lead_one_term},
    rescue,
    state::{LeaderState, LeaderWatch, Shared},
};
use crate::{StoreConfig, server_state::ServerState};

const SQLITE_READERS: usize = 6;
/// How long a stop waits for a thread that is still trying to reach its cluster or its etcd.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// The thread that takes part in elections, and is the controller's thread during each term.
pub struct LeaderThread {
    shared: Arc<Shared>,
    thread: JoinHandle<anyhow::Result<()>>,
}

impl LeaderThread {
    pub fn start(server: Arc<ServerState>) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared {
            server,
            state: watch::Sender::new(LeaderState::NoLeader("the server is starting".into())),
            is_stopping: false.into(),
            thread_ended: Notify::new(),
        });
        let thread = thread::Builder::new().name("controller".into()).spawn({
            let shared = Arc::clone(&shared);
            move || {
                let outcome = match &shared.server.store {
                    StoreConfig::Sqlite => lead_on_sqlite(&shared),
                    StoreConfig::Etcd(config) => election::take_part(&shared, config),
                };
                shared.thread_ended.notify_one();
                outcome
            }
        })?;
        Ok(Self { shared, thread })
    }

    pub fn watch(&self) -> LeaderWatch {
        self.shared.state.subscribe()
    }

    /// Returns if the thread ends unasked. [`Self::stop`] then says why.
    pub async fn has_failed(&self) {
        self.shared.thread_ended.notified().await;
    }

    /// Stops the engine, closes the store and resigns.
    pub fn stop(self) -> anyhow::Result<()> {
        self.shared.is_stopping.store(true, SeqCst);
        let controller = self.shared.state.borrow().term().map(|term| term.controller.clone());
        if let Some(controller) = controller {
            controller.stop();
        } else if !self.shared.server.engine.runs_tasks_here() && !self.ends_within(STOP_TIMEOUT) {
            // The process then ends as in a crash, which loses nothing.
            return Ok(());
        }
        self.thread.join().ok().context("the controller failed")?
    }

    fn ends_within(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        while !self.thread.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        self.thread.is_finished()
    }
}

/// Leads with no election. There is a second term only after the store's files have been deleted.
fn lead_on_sqlite(shared: &Arc<Shared>) -> anyhow::Result<()> {
    let home = &shared.server.home;
    let finish_rescue = || rescue::finish(home).context("cannot rebuild the deleted store");
    finish_rescue()?;
    loop {
        let store = Sqlite::open_if(home.path(), schema::refuse_newer)?;
        let mut readers: Vec<Box<dyn Snapshots + Send>> = Vec::new();
        for _ in 0..SQLITE_READERS {
            readers.push(Box::new(store.reader()?));
        }
        lead_one_term(shared, OpenStore { store: Box::new(store), readers, leadership: None })?;
        if !finish_rescue()? || shared.is_stopping() {
            return Ok(());
        }
    }
}
