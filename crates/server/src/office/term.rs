//! One term as leader: the controller, the engine and what the routes share, from start to end.

use std::{
    sync::{Arc, Weak, mpsc},
    time::Duration,
};

use anyhow::Context as _;
use ganger_controller::{Controller, InstallationId};
use ganger_engine::Context;
use ganger_store::{Leadership, Snapshots, Store, StoreError};
use tokio::sync::Semaphore;

use super::{Desk, Seat};
use crate::{
    app::App,
    driver::{Driver, Input},
    handle::Handle,
    host::random,
    meter::Metered,
    routes,
    timeline::Timeline,
};

/// After this, a cluster that has not answered is taken to be down, and requests are let in.
const CLUSTER_SILENCE: Duration = Duration::from_secs(5);

pub struct Opened {
    pub store: Box<dyn Store>,
    pub readers: Vec<Box<dyn Snapshots + Send>>,
    /// `None` if there can be no rival.
    pub leadership: Option<Arc<Leadership>>,
}

/// Returns when the office closes or the lease is lost, with the engine stopped.
pub fn serve(desk: &Arc<Desk>, opened: Opened) -> anyhow::Result<()> {
    let Opened { store, readers, leadership } = opened;
    let host = &desk.host;
    let mut store = Metered(store, Arc::clone(&host.meter));
    let fresh = InstallationId(u64::from_ne_bytes(random()?));
    let installation = match InstallationId::of(&mut store, fresh) {
        // The local engine has no use for it, and must start on a full disk.
        Err(StoreError::Full(_)) if host.engine.runs_tasks_here() => fresh,
        stored => stored?,
    };
    let timeline = Timeline::resume(&host.home, &store, installation)?;
    let clock = timeline.clock;
    let control = Controller::open(store, clock.now())?;

    // Weak, so that no straggling thread of the engine's can put off a resignation.
    let lease = leadership.as_ref().map(Arc::downgrade);
    let is_held = |lease: &Weak<Leadership>| lease.upgrade().is_some_and(|it| it.is_held());
    let context = Context {
        run_dir: host.home.run(),
        log_dir: host.logs.clone(),
        users: host.users(),
        quotas: host.sharing.as_ref().map(|sharing| sharing.quotas.clone()).unwrap_or_default(),
        clock,
        installation: installation.to_string(),
        live_jobs: control.core().live_jobs().map(|job| job.record().id).collect(),
        may_act: Arc::new(move || lease.as_ref().is_none_or(is_held)),
    };
    let (sender, inputs) = mpsc::channel();
    let (calls, balancer_calls) = tokio::sync::mpsc::unbounded_channel();
    let app = Arc::new(App {
        host: Arc::clone(host),
        clock,
        installation: context.installation.clone(),
        may_act: Arc::clone(&context.may_act),
        driver: Handle(sender.clone()),
        watchers: Arc::default(),
        keyring: Arc::default(),
        readers: readers.into(),
        backup_turn: Semaphore::new(1),
        balancer_calls: balancer_calls.into(),
    });
    let report = move |reports| drop(sender.send(Input::Reports(reports)));
    let engine = host.engine.start(context, Box::new(report)).context("cannot start the engine")?;
    let sweeper = crate::sweeper::Sweeper::start(host.shelf())?;
    let mut driver =
        Driver::new(&app, timeline, control, engine, sweeper, calls, leadership.clone());
    let patience = if host.engine.runs_tasks_here() { Duration::MAX } else { CLUSTER_SILENCE };
    if driver.catch_up(&inputs, patience).is_continue() {
        take_seat(desk, app, leadership.as_deref());
        if !desk.is_closing() {
            driver.run(&inputs);
        }
    }
    desk.vacate("this controller has ceased to lead");
    drop(inputs);
    let Driver { control, engine, .. } = driver;
    drop(engine);
    control.into_store().0.close_boxed();
    Ok(())
}

fn take_seat(desk: &Arc<Desk>, app: Arc<App>, leadership: Option<&Leadership>) {
    let (ours, driver) = (Arc::downgrade(&app), app.driver.clone());
    desk.seat.send_replace(Seat::Leading { routes: routes::router(Arc::clone(&app)), app });
    let Some(leadership) = leadership else { return };
    let desk = Arc::clone(desk);
    // The driver may be held up in a commit, and requests must not wait for that.
    leadership.on_loss(move || {
        driver.stop();
        desk.seat.send_if_modified(|seat| {
            let is_ours =
                matches!(seat, Seat::Leading { app, .. } if Arc::as_ptr(app) == ours.as_ptr());
            if is_ours {
                *seat = Seat::Vacant("this controller has lost its lease".into());
            }
            is_ours
        });
    });
}
