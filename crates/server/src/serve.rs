//! Starts and stops the server.

use std::{
    fs::{self, File},
    io,
    mem::ManuallyDrop,
    net::TcpListener,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use ganger_client::{
    Home, Setup,
    net::{Address, Dialer},
};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use crate::{
    Listen, ServeOptions, StoreConfig, access,
    app::App,
    errands,
    front::{self, Front, TcpDoor},
    host::{self, Host},
    logs::Tailer,
    office::{Office, Seat, while_leading},
    operator, timeline,
    upkeep::{Displaced, Upkeep},
};

/// How long replies that are under way get before their connections are cut.
const PARTING: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("a server is already running for this state folder")]
    AlreadyRunning,
    #[error("{0:#}")]
    Failed(#[from] anyhow::Error),
}

/// The server leads, or knows who does, and takes requests.
pub struct Ready {
    pub listening: Option<Address>,
}

/// Serves until SIGTERM, SIGINT or the stop route. Running tasks go on after it.
///
/// With no `options` it is started on demand, and goes by what the state folder remembers.
pub fn serve(
    home: &Home,
    options: Option<ServeOptions>,
    on_ready: impl FnOnce(Ready),
) -> Result<(), ServeError> {
    options.iter().flat_map(|it| &it.sharing).try_for_each(|it| it.folder.prepare())?;
    home.prepare()?;
    let lock = home.take_over().context("cannot lock the state folder")?;
    // It is held until the process has gone, since that is what `server stop` waits for.
    let lock = ManuallyDrop::new(lock.ok_or(ServeError::AlreadyRunning)?);
    let options = options.map_or_else(|| ServeOptions::on_demand(home), Ok)?;
    options.engine.remember(home);
    run(home, lock, options, on_ready).map_err(explain_shortage)?;
    let _ = fs::remove_file(home.overrides());
    Ok(())
}

/// Linux says only "Resource temporarily unavailable" when it will make no more threads.
fn explain_shortage(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::WouldBlock) => error.context(
            "cannot make a thread; the account may be at its limit of processes (`ulimit -u`)",
        ),
        _ => error,
    }
}

fn run(
    home: &Home,
    lock: ManuallyDrop<File>,
    options: ServeOptions,
    on_ready: impl FnOnce(Ready),
) -> anyhow::Result<()> {
    let setup = options.setup();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    ganger_blocking::reserve_thread()?;
    let dialer = Dialer::new(&options.trust)?;
    let (host, tcp) = prepare(&runtime, home, options)?;
    let (office, front) = {
        let office = Office::open(Arc::clone(&host))?;
        let front = Arc::new(Front { host, seats: office.seats(), dialer });
        (office, front)
    };
    runtime.spawn(while_leading(office.seats(), duties));
    if let Some(tcp) = tcp {
        runtime.spawn(front::serve_tcp(Arc::clone(&front), tcp));
    }
    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let outcome = tokio::select! {
            failed = serve_sockets(&front, setup, lock, on_ready) => failed,
            () = office.has_failed() => Ok(()),
            () = front.host.stop.notified() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        // By now the folder may be another server's.
        if !outcome.as_ref().is_err_and(anyhow::Error::is::<Displaced>) {
            home.remove_socket();
        }
        tokio::time::sleep(PARTING).await;
        outcome
    });
    // Closes every connection, which is what tells clients to look for the next server.
    drop(runtime);
    ganger_blocking::wait_until_idle();
    office.close().and(served)
}

/// What this process does, besides answering requests, for as long as it leads.
async fn duties(app: Arc<App>) {
    tokio::join!(
        app.host.tailer.relay(&app.watchers),
        errands::run(&app),
        operator::run(&app),
        timeline::wake_on_clock_changes(&app)
    );
}

/// The socket appears only once requests can be answered; until then clients wait for the lock.
async fn serve_sockets(
    front: &Arc<Front>,
    setup: Setup,
    lock: ManuallyDrop<File>,
    on_ready: impl FnOnce(Ready),
) -> anyhow::Result<()> {
    let mut seats = front.seats.clone();
    drop(seats.wait_for(|seat| !matches!(seat, Seat::Vacant(_))).await?);
    let upkeep = Upkeep::begin(Arc::clone(front), setup, lock)?;
    on_ready(Ready { listening: front.host.listening.clone() });
    upkeep.run().await
}

fn prepare(
    runtime: &Runtime,
    home: &Home,
    options: ServeOptions,
) -> anyhow::Result<(Arc<Host>, Option<TcpDoor>)> {
    let _context = runtime.enter();
    let ServeOptions { engine, operator, store, log_dir, listen, trust, sharing } = options;
    let logs = log_dir.unwrap_or_else(|| home.logs());
    let (mut tcp, mut listening, mut advertised, mut contact) = (None, None, None, None);
    if let Some(listen) = listen {
        let Listen { address, certificate, advertise, .. } = &listen;
        let listener = TcpListener::bind(address);
        let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
        let bound = Address::of(listener.local_addr()?, certificate.is_some());
        let is_specific = !address.ip().is_unspecified();
        advertised = advertise.clone().or_else(|| is_specific.then(|| bound.clone()));
        ensure!(
            advertised.is_some() || matches!(store, StoreConfig::Sqlite),
            "other controllers cannot reach this one at {address}; say where with --advertise URL"
        );
        contact = crate::contact::over_tcp(&listen, advertised.as_ref(), &trust)?;
        (tcp, listening) = (Some(TcpDoor::new(listener, &listen)?), Some(bound));
    }
    let mut host = Host {
        sharing,
        home: home.clone(),
        tailer: Tailer::new(logs.clone()),
        logs,
        account: host::account(),
        engine,
        operator,
        store,
        listening,
        advertised,
        contact,
        peer_secret: access::new_secret()?,
        started: jiff::Timestamp::now(),
        meter: Arc::default(),
        metrics: <_>::default(),
        stop: Notify::new(),
        warnings: Default::default(),
    };
    host.prepare_logs()?;
    if host.engine.runs_tasks_here() {
        host.contact = Some(crate::contact::on_socket(&host.task_socket()));
    }
    Ok((Arc::new(host), tcp))
}
