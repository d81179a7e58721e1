//! The thread that leads when it may. On SQLite that is always; on etcd, when it is elected.

mod election;
mod seat;
mod term;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::Context;
use ganger_controller::schema;
use ganger_store::{Snapshots, Sqlite};
use tokio::sync::{Notify, watch};

use self::term::Opened;
pub use self::{
    election::Candidate,
    seat::{Seat, Seats, while_leading},
};
use crate::{StoreConfig, host::Host, upkeep::rescue};

const READERS: usize = 6;
/// How long a stop waits for a thread that is still trying to reach its cluster or its etcd.
const CLOSING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Office {
    desk: Arc<Desk>,
    thread: JoinHandle<anyhow::Result<()>>,
}

/// What the thread shares with the rest of the server.
struct Desk {
    host: Arc<Host>,
    seat: watch::Sender<Seat>,
    is_closing: AtomicBool,
    left: Notify,
}

impl Office {
    pub fn open(host: Arc<Host>) -> anyhow::Result<Self> {
        let seat = watch::Sender::new(Seat::Vacant("the server is starting".into()));
        let desk = Arc::new(Desk { host, seat, is_closing: false.into(), left: Notify::new() });
        let at_desk = Arc::clone(&desk);
        let thread = thread::Builder::new().name("controller".into()).spawn(move || {
            let outcome = match &at_desk.host.store {
                StoreConfig::Sqlite => lead_alone(&at_desk),
                StoreConfig::Etcd(config) => election::take_part(&at_desk, config),
            };
            at_desk.left.notify_one();
            outcome
        })?;
        Ok(Self { desk, thread })
    }

    pub fn seats(&self) -> Seats {
        self.desk.seat.subscribe()
    }

    /// Returns if the thread ends unasked. [`Self::close`] then says why.
    pub async fn has_failed(&self) {
        self.desk.left.notified().await;
    }

    /// Stops the engine, closes the store and resigns.
    pub fn close(self) -> anyhow::Result<()> {
        self.desk.is_closing.store(true, SeqCst);
        let driver = match &*self.desk.seat.borrow() {
            Seat::Leading { app, .. } => Some(app.driver.clone()),
            _ => None,
        };
        if let Some(driver) = driver {
            driver.stop();
        } else if !self.desk.host.engine.runs_tasks_here() && !self.ends_within(CLOSING_PATIENCE) {
            // The process then ends as in a crash, which loses nothing.
            return Ok(());
        }
        self.thread.join().ok().context("the controller failed")?
    }

    fn ends_within(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while !self.thread.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(10));
        }
        self.thread.is_finished()
    }
}

impl Desk {
    fn is_closing(&self) -> bool {
        self.is_closing.load(SeqCst)
    }

    fn vacate(&self, why: impl ToString) {
        self.seat.send_replace(Seat::Vacant(why.to_string()));
    }
}

/// There is a second term only after the store's files have been deleted.
fn lead_alone(desk: &Arc<Desk>) -> anyhow::Result<()> {
    let finish_rescue =
        || rescue::finish(&desk.host.home).context("cannot rebuild the deleted store");
    finish_rescue()?;
    loop {
        lead_one_term(desk)?;
        if !finish_rescue()? || desk.is_closing() {
            return Ok(());
        }
    }
}

fn lead_one_term(desk: &Arc<Desk>) -> anyhow::Result<()> {
    let store = Sqlite::open_if(desk.host.home.path(), schema::refuse_newer)?;
    let reader = |_| Ok(Box::new(store.reader()?) as Box<dyn Snapshots + Send>);
    let readers = (0..READERS).map(reader).collect::<anyhow::Result<_>>()?;
    term::serve(desk, Opened { store: Box::new(store), readers, leadership: None })
}
