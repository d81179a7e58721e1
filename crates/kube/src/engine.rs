//! The engine's thread: effects in, reports out.

use std::{
    io,
    path::PathBuf,
    rc::Rc,
    sync::{Arc, mpsc::sync_channel},
    thread::{self, JoinHandle},
    time::Duration,
};

use futures_util::future::join_all;
use ganger_api::Error;
use ganger_engine::{
    AttemptId, Clock, Connecting, Connection, Effect, MayAct, Plan, Report, Reporter, RunningEngine,
};
use ganger_spec::JobId;
use tokio::{
    sync::{mpsc, oneshot},
    task::{LocalSet, spawn_local},
    time::timeout,
};

use crate::{Cluster, api::Api, visit, watch, world::World};

/// How long the first listing may take.
const START_PATIENCE: Duration = Duration::from_secs(120);
/// How long the first reports wait for the logs of pods that ended while no controller ran.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(3);

pub struct Setup {
    pub cluster: Arc<Cluster>,
    pub log_dir: PathBuf,
    pub clock: Clock,
    /// Tells this store's pods from those of another Ganger.
    pub installation: String,
    pub live_jobs: Vec<JobId>,
    pub may_act: MayAct,
}

/// Dropping it shuts it down. Pods go on, for the next engine to adopt.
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
        let (cluster, installation) = (Arc::clone(&setup.cluster), setup.installation.clone());
        std::fs::create_dir_all(crate::attempt::logs::cursors(&setup.log_dir))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((effects, orders), (tell, started)) = (mpsc::unbounded_channel(), sync_channel(1));
        let work = async move || {
            let late = || Err("the API server did not answer".to_owned());
            match timeout(START_PATIENCE, connect(setup)).await.unwrap_or_else(|_| late()) {
                Ok(world) => {
                    let _ = tell.send(Ok(()));
                    serve(&world, orders, report).await;
                }
                Err(cause) => drop(tell.send(Err(cause))),
            }
        };
        let run = move || LocalSet::new().block_on(&runtime, work());
        let thread = Some(thread::Builder::new().name("engine".into()).spawn(run)?);
        let engine = Self { cluster, installation, effects: Some(effects), thread };
        started.recv().map_err(io::Error::other)?.map(|()| engine).map_err(io::Error::other)
    }
}

impl RunningEngine for Running {
    fn apply(&self, effects: Vec<Effect>) {
        if let Some(sender) = &self.effects {
            let _ = sender.send(effects);
        }
    }

    fn exec(&self, _plan: Arc<Plan>, attempt: AttemptId) -> Connecting {
        let (cluster, installation) = (Arc::clone(&self.cluster), self.installation.clone());
        Box::pin(async move {
            let stream = visit::visit(&cluster, &installation, attempt).await;
            Ok(Box::new(stream.map_err(Error::unavailable)?) as Box<dyn Connection>)
        })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.effects = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn connect(setup: Setup) -> Result<Rc<World>, String> {
    let api = Api::connect(setup.cluster.config.clone(), Arc::clone(&setup.may_act));
    let world = World::new(setup, api.map_err(|failure| failure.message)?);
    let (listed, nodes) = oneshot::channel();
    spawn_local(watch::nodes(Rc::clone(&world), listed));
    nodes.await.map_err(|error| error.to_string())??;
    let (listed, pods) = oneshot::channel();
    spawn_local(watch::pods(Rc::clone(&world), listed));
    pods.await.map_err(|error| error.to_string())??;

    let anchors = world.anchors(None).await.map_err(|failure| failure.message)?;
    spawn_local(Rc::clone(&world).sweep(anchors));
    spawn_local(watch::heartbeat(Rc::clone(&world)));
    let adopted: Vec<_> = world.attempts.borrow().values().cloned().collect();
    let _ = timeout(ADOPTION_PATIENCE, join_all(adopted.iter().map(|it| it.until_told()))).await;
    Ok(world)
}

async fn serve(
    world: &Rc<World>,
    mut orders: mpsc::UnboundedReceiver<Vec<Effect>>,
    report: impl Fn(Vec<Report>),
) {
    let mut has_resynced = false;
    loop {
        let mut must_answer = false;
        tokio::select! {
            effects = orders.recv() => {
                let Some(effects) = effects else { return };
                must_answer = effects.iter().any(|effect| matches!(effect, Effect::Resync));
                effects.into_iter().for_each(|effect| world.apply(effect));
            }
            () = world.has_news.notified() => {}
        }
        has_resynced |= must_answer;
        let reports = if has_resynced { world.take_reports() } else { Vec::new() };
        if must_answer || !reports.is_empty() {
            report(reports);
        }
    }
}
