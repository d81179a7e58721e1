//! The engine's thread: effects in, reports out.

use std::{
    io,
    rc::Rc,
    sync::{Arc, mpsc::sync_channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use futures_util::future::join_all;
use ganger_api::Error;
use ganger_engine::{
    AttemptId, Connecting, Connection, Effect, Plan, Report, Reporter, RunningEngine,
};
use tokio::{
    sync::{mpsc, oneshot},
    task::{LocalSet, spawn_local},
    time::timeout,
};

use super::{
    autoscaling, effects,
    orphans::{self, Orphans},
    session, watch,
};
use crate::{
    api::Api,
    attempt::{self, Attempts},
    cluster::Cluster,
    context::{Context, Setup},
    lease::Holder,
    objects::Anchor,
};

/// How long the first listing may take.
const START_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the first reports wait for the logs of pods that ended while no controller ran.
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(3);

/// The engine for one term, with the thread on which all of its tasks run.
///
/// Dropping it ends that thread and leaves the pods running, for the next engine to adopt.
pub struct Running {
    cluster: Arc<Cluster>,
    installation: String,
    effects: Option<mpsc::UnboundedSender<Vec<Effect>>>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    /// Returns once it has seen all nodes and pods. It calls `report` from its own thread, not
    /// before the first [`Effect::Resync`], and then at once.
    pub fn start(setup: Setup, report: Reporter) -> io::Result<Self> {
        let cluster = Arc::clone(&setup.cluster);
        let installation = setup.installation.clone();
        std::fs::create_dir_all(attempt::logs::cursors(&setup.log_dir))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (effects, incoming) = mpsc::unbounded_channel();
        let (started, has_started) = sync_channel(1);
        let work = async move || {
            let connected = timeout(START_TIMEOUT, connect(setup)).await;
            match connected.unwrap_or_else(|_| Err("the API server did not answer".to_owned())) {
                Ok(parts) => {
                    let _ = started.send(Ok(()));
                    serve(&parts, incoming, report).await;
                }
                Err(cause) => {
                    let _ = started.send(Err(cause));
                }
            }
        };
        let run = move || LocalSet::new().block_on(&runtime, work());
        let thread = Some(thread::Builder::new().name("engine".into()).spawn(run)?);
        let engine = Self { cluster, installation, effects: Some(effects), thread };
        has_started.recv().map_err(io::Error::other)?.map_err(io::Error::other)?;
        Ok(engine)
    }
}

impl RunningEngine for Running {
    fn apply(&self, effects: Vec<Effect>) {
        if let Some(sender) = &self.effects {
            let _ = sender.send(effects);
        }
    }

    fn exec(&self, _plan: Arc<Plan>, attempt: AttemptId) -> Connecting {
        let cluster = Arc::clone(&self.cluster);
        let installation = self.installation.clone();
        Box::pin(async move {
            let stream = session::open(&cluster, &installation, attempt).await;
            Ok(Box::new(stream.map_err(Error::unavailable)?) as Box<dyn Connection>)
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.effects = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

/// What the engine's thread works with.
struct Parts {
    cx: Rc<Context>,
    attempts: Attempts,
    orphans: Rc<Orphans>,
    lease: Option<Rc<Holder>>,
}

/// Renews the installation's Lease, and goes on doing so.
async fn hold_lease(cx: &Rc<Context>) -> Result<Option<Rc<Holder>>, String> {
    let Setup { cluster, installation, tenure, .. } = &cx.setup;
    let Some(name) = &cluster.installation else { return Ok(None) };
    let api =
        Api::connect(cluster.access.clone(), Arc::new(|| true)).map_err(|error| error.message)?;
    let holder = Rc::new(Holder::new(api, name.clone(), installation.clone(), Arc::clone(tenure)));
    let delay = holder.renew().await;
    if tenure.is_lost() {
        return Err(format!(
            "another store has taken over the installation {name}, so this one is out of date; to go back to it, first run `ganger uninstall` until no pod is left running"
        ));
    }
    tracing::info!("this is the installation {name}");
    let (cx, keeper) = (Rc::clone(cx), Rc::clone(&holder));
    spawn_local(async move {
        keeper.keep(delay).await;
        cx.report(Report::Blind);
    });
    Ok(Some(holder))
}

/// Lists the nodes and then the pods, adopting ours, and leaves their watches running.
async fn connect(setup: Setup) -> Result<Parts, String> {
    let api = Api::connect(setup.cluster.access.clone(), Arc::clone(&setup.may_act));
    let cx = Rc::new(Context::new(setup, api.map_err(|error| error.message)?));
    let lease = hold_lease(&cx).await?;
    let attempts = Attempts::default();
    let orphans = Rc::<Orphans>::default();
    let (listed, nodes) = oneshot::channel();
    spawn_local(watch::nodes(Rc::clone(&cx), attempts.clone(), listed));
    nodes.await.map_err(|error| error.to_string())??;
    let (listed, pods) = oneshot::channel();
    spawn_local(watch::pods(Rc::clone(&cx), attempts.clone(), Rc::clone(&orphans), listed));
    pods.await.map_err(|error| error.to_string())??;

    let anchors = cx.objects().anchors(None).await.map_err(|error| error.message)?;
    let is_orphaned =
        |anchor: &Anchor| anchor.job.is_some_and(|job| orphans::is_orphaned(&cx, job));
    let (orphaned, anchors) = anchors.into_iter().partition(is_orphaned);
    spawn_local(Rc::clone(&orphans).tend(Rc::clone(&cx), orphaned));
    spawn_local(effects::remove_leftovers(Rc::clone(&cx), anchors));
    spawn_local(autoscaling::tend_placeholders(Rc::clone(&cx)));
    spawn_local(watch::heartbeat(Rc::clone(&cx), attempts.clone()));
    let adopted: Vec<_> = attempts.all().values().cloned().collect();
    let all_reported = join_all(adopted.iter().map(|attempt| attempt.until_reported()));
    let _ = timeout(ADOPTION_TIMEOUT, all_reported).await;
    Ok(Parts { cx, attempts, orphans, lease })
}

/// Returns when the engine is dropped.
async fn serve(
    Parts { cx, attempts, orphans, lease }: &Parts,
    mut incoming: mpsc::UnboundedReceiver<Vec<Effect>>,
    report: impl Fn(Vec<Report>),
) {
    let mut has_resynced = false;
    loop {
        let mut must_answer = false;
        tokio::select! {
            batch = incoming.recv() => {
                let Some(batch) = batch else { return };
                for effect in batch {
                    must_answer |= matches!(effect, Effect::Resync);
                    if let (Some(lease), Effect::Start(start)) = (lease, &effect) {
                        lease.note_job(start.job);
                    }
                    orphans.hand_over(cx, attempts, &effect);
                    effects::apply(cx, attempts, effect);
                }
            }
            () = cx.has_reports.notified() => {}
        }
        has_resynced |= must_answer;
        let reports = if has_resynced { cx.take_reports() } else { Vec::new() };
        if must_answer || !reports.is_empty() {
            report(reports);
        }
    }
}
