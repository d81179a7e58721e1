//! Starts and stops the server.

use std::{
    fs::{self, File},
    io,
    mem::ManuallyDrop,
    net::TcpListener,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, ensure};
use ganger_client::{
    Home, Setup,
    net::{Address, Dialer, Trust},
};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use crate::{
    Listen, ServeOptions, StoreConfig, access,
    admission::contact,
    controller::wake_on_clock_changes,
    hooks,
    job_logs::Tailer,
    leader::{LeaderState, LeaderThread, while_leading},
    listener::{self, Dispatcher, TcpEndpoint},
    metrics::Metrics,
    operator,
    server_state::{ServerState, own_account},
    state_folder::{Displaced, FolderMonitor},
    term::Term,
};

/// How long replies that are under way get before their connections are cut.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(100);

/// Why a server did not start, or ended unasked.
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
    if let Some(ServeOptions { sharing: Some(sharing), .. }) = &options {
        sharing.folder.prepare()?;
    }
    home.prepare()?;
    let lock = home.take_over().context("cannot lock the state folder")?;
    // The lock is held until the process has gone, since that is what `server stop` waits for.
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
    let (server, tcp) = prepare(&runtime, home, options)?;
    let leader = LeaderThread::start(Arc::clone(&server))?;
    let dispatcher = Arc::new(Dispatcher { server, leader: leader.watch(), dialer });
    runtime.spawn(while_leading(leader.watch(), run_beside_controller));
    if let Some(tcp) = tcp {
        runtime.spawn(listener::serve_tcp(Arc::clone(&dispatcher), tcp));
    }
    let served = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let outcome = tokio::select! {
            failed = serve_sockets(&dispatcher, setup, lock, on_ready) => failed,
            () = leader.has_failed() => Ok(()),
            () = dispatcher.server.stop.notified() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        };
        // By now the folder may be another server's.
        if !outcome.as_ref().is_err_and(anyhow::Error::is::<Displaced>) {
            home.remove_socket();
        }
        tokio::time::sleep(SHUTDOWN_GRACE).await;
        outcome
    });
    // Closes every connection, which is what tells clients to look for the next server.
    drop(runtime);
    ganger_blocking::wait_until_idle();
    leader.stop().and(served)
}

/// What this process does, besides answering requests, for as long as it leads.
async fn run_beside_controller(term: Arc<Term>) {
    tokio::join!(
        term.server.tailer.relay(&term.watchers),
        hooks::run(&term),
        operator::run(&term),
        wake_on_clock_changes(&term.controller)
    );
}

/// The socket appears only once requests can be answered; until then clients wait for the lock.
async fn serve_sockets(
    dispatcher: &Arc<Dispatcher>,
    setup: Setup,
    lock: ManuallyDrop<File>,
    on_ready: impl FnOnce(Ready),
) -> anyhow::Result<()> {
    let mut leader = dispatcher.leader.clone();
    drop(leader.wait_for(LeaderState::has_leader).await?);
    let monitor = FolderMonitor::start(Arc::clone(dispatcher), setup, lock)?;
    on_ready(Ready { listening: dispatcher.server.listening.clone() });
    monitor.run().await
}

fn prepare(
    runtime: &Runtime,
    home: &Home,
    options: ServeOptions,
) -> anyhow::Result<(Arc<ServerState>, Option<TcpEndpoint>)> {
    let _context = runtime.enter();
    let ServeOptions { engine, operator, store, log_dir, listen, trust, sharing } = options;
    let log_dir = log_dir.unwrap_or_else(|| home.logs());
    let mut server = ServerState {
        home: home.clone(),
        tailer: Tailer::new(log_dir.clone()),
        log_dir,
        account: own_account(),
        engine,
        sharing,
        operator,
        store,
        listening: None,
        advertised: None,
        contact: None,
        peer_secret: access::new_secret()?,
        started: jiff::Timestamp::now(),
        store_counters: Arc::default(),
        metrics: Metrics::default(),
        stop: Notify::new(),
        warnings: Mutex::default(),
    };
    let tcp = listen.map(|listen| bind(&mut server, &listen, &trust)).transpose()?;
    server.prepare_logs()?;
    if server.engine.runs_tasks_here() {
        server.contact = Some(contact::on_socket(&server.task_socket()));
    }
    Ok((Arc::new(server), tcp))
}

/// Binds the TCP socket, and notes in `server` how clients, controllers and tasks reach it.
fn bind(server: &mut ServerState, listen: &Listen, trust: &Trust) -> anyhow::Result<TcpEndpoint> {
    let Listen { address, certificate, advertise, .. } = listen;
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let bound = Address::of(listener.local_addr()?, certificate.is_some());
    server.advertised = match advertise {
        Some(advertised) => Some(advertised.clone()),
        None if address.ip().is_unspecified() => None,
        None => Some(bound.clone()),
    };
    ensure!(
        server.advertised.is_some() || matches!(server.store, StoreConfig::Sqlite),
        "other controllers cannot reach this one at {address}; say where with --advertise URL"
    );
    server.contact = contact::over_tcp(listen, server.advertised.as_ref(), trust)?;
    server.listening = Some(bound);
    TcpEndpoint::new(listener, listen)
}
