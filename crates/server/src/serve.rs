//! Starts and stops the server.

use std::{
    fs,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use anyhow::Context;
use ganger_control::Controller;
use ganger_local::{Capacity, Clock, Config, Engine};
use ganger_spec::Name;
use ganger_store::{Sqlite, SqliteReader};
use tokio::{
    net::UnixListener,
    signal::unix::{SignalKind, signal},
    sync::{Notify, Semaphore},
};

use crate::{
    Home,
    app::App,
    driver::{Driver, Handle, Input},
    logs::Tailer,
    meter::{Meter, Metered},
    routes,
    watchers::Watchers,
};

const READERS: usize = 4;
/// How long replies that are under way get before their connections are cut.
const PARTING: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("a server is already running for this state folder")]
    AlreadyRunning,
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

/// Serves until SIGTERM, SIGINT or the stop route. Running tasks go on after it.
///
/// With no `capacity`, the overrides of a server that crashed still hold, so that its waiting
/// jobs fit as they did.
pub fn serve(
    home: &Home,
    capacity: Option<Capacity>,
    on_ready: impl FnOnce(),
) -> Result<(), ServeError> {
    home.prepare()?;
    let lock = home.lock_serving().context("cannot lock the state folder")?;
    let _lock = lock.ok_or(ServeError::AlreadyRunning)?;
    let overrides = home.run().join("capacity.json");
    let remembered = || serde_json::from_slice(&fs::read(&overrides).ok()?).ok();
    let capacity: Capacity = capacity.or_else(remembered).unwrap_or_default();
    if let Ok(json) = serde_json::to_vec(&capacity) {
        // A full disk must not keep the server from starting.
        let _ = fs::write(&overrides, json);
    }
    run(home, capacity, on_ready)?;
    let _ = fs::remove_file(overrides);
    Ok(())
}

fn run(home: &Home, capacity: Capacity, on_ready: impl FnOnce()) -> anyhow::Result<()> {
    let clock = Clock::start();
    let store = Sqlite::open(home.path())?;
    let readers = (0..READERS).map(|_| store.reader()).collect::<Result<_, _>>()?;
    let meter = Arc::new(Meter::default());
    let control = Controller::open(Metered(Box::new(store), Arc::clone(&meter)), clock.now())?;

    let (sender, inputs) = mpsc::channel();
    let handle = Handle(sender.clone());
    let config = Config { run_dir: home.run(), log_dir: home.logs(), capacity, clock };
    let engine = Engine::start(config, move |reports| drop(sender.send(Input::Reports(reports))));
    let engine = engine.context("cannot start the local engine")?;
    let watchers = Arc::new(Watchers::default());
    let mut driver = Driver {
        control,
        engine,
        clock,
        watchers: Arc::clone(&watchers),
        logs: home.logs(),
        outage: None,
    };
    driver.catch_up(&inputs);
    let driver = thread::Builder::new().name("controller".into()).spawn(move || {
        driver.run(&inputs);
        driver
    })?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        let app = app(home, clock, handle.clone(), watchers, meter, readers);
        listen(Arc::new(app), on_ready).await
    });
    // Closes every connection, which is what tells clients to look for the next server.
    drop(runtime);
    let _ = handle.0.send(Input::Stop);
    let Driver { control, engine, .. } = driver.join().ok().context("the controller failed")?;
    engine.shutdown();
    control.into_store().0.close();
    served
}

fn app(
    home: &Home,
    clock: Clock,
    driver: Handle,
    watchers: Arc<Watchers>,
    meter: Arc<Meter>,
    readers: Vec<SqliteReader>,
) -> App {
    let uid = nix::unistd::geteuid();
    let account = nix::unistd::User::from_uid(uid).ok().flatten();
    App {
        home: home.clone(),
        logs: home.logs(),
        user: Name::resembling(&account.map_or_else(|| format!("uid-{uid}"), |it| it.name)),
        clock,
        started: clock.now(),
        driver,
        tailer: Tailer::start(home.logs(), Arc::clone(&watchers)),
        watchers,
        meter,
        reader_turns: Arc::new(Semaphore::new(readers.len())),
        readers: Mutex::new(readers),
        stop: Notify::new(),
    }
}

async fn listen(app: Arc<App>, on_ready: impl FnOnce()) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = app.home.listen().context("cannot listen on the socket")?;
    listener.set_nonblocking(true)?;
    let server = axum::serve(UnixListener::from_std(listener)?, routes::router(Arc::clone(&app)));
    on_ready();
    tokio::select! {
        served = server => served?,
        () = app.stop.notified() => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    app.home.remove_socket();
    tokio::time::sleep(PARTING).await;
    Ok(())
}
