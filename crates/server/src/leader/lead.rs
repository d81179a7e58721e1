//! One term as leader, from opening the controller to closing the store.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use anyhow::{Context as _, ensure};
use ganger_engine::{Context, MayAct, Tenure};
use ganger_store::{Leadership, Snapshots, Store};
use tokio::sync::Semaphore;

use super::{
    identity::Identity,
    state::{LeaderState, Shared},
};
use crate::{
    controller::{
        Controller, ControllerHandle, ControllerThread, FileDeleter, Input, Subscribers, Timeline,
    },
    metrics::Metered,
    routes,
    term::Term,
};

/// After this, a cluster that has not answered is taken to be down, and requests are let in.
const CLUSTER_TIMEOUT: Duration = Duration::from_secs(5);

/// A store that this controller has the right to write, with connections for reading beside it.
pub struct OpenStore {
    pub store: Box<dyn Store>,
    pub readers: Vec<Box<dyn Snapshots + Send>>,
    /// `None` if there can be no rival.
    pub leadership: Option<Arc<Leadership>>,
}

/// Returns when the server stops or the lease is lost, with the engine stopped.
pub(super) fn lead_one_term(shared: &Arc<Shared>, opened: OpenStore) -> anyhow::Result<()> {
    let _span = tracing::debug_span!("term").entered();
    let OpenStore { store, readers, leadership } = opened;
    let server = &shared.server;
    let mut store = Metered { store, counters: Arc::clone(&server.store_counters) };
    let identity = Identity::settle(&mut store, &*server.engine)?;
    let tenure = Arc::new(Tenure::new(identity.store.to_string(), identity.inherited));
    let timeline = Timeline::resume(&server.home, &store, identity.store)?;
    let clock = timeline.clock;
    let controller = Controller::open(store, clock.now())?;
    tracing::debug!(live_jobs = controller.core().job_count(), "loaded the store");

    let context = Context {
        run_dir: server.home.run(),
        log_dir: server.log_dir.clone(),
        users: server.users(),
        quotas: server.sharing.as_ref().map(|sharing| sharing.quotas.clone()).unwrap_or_default(),
        clock,
        installation: identity.installation.to_string(),
        live_jobs: controller.core().live_jobs().map(|job| job.record().id).collect(),
        may_act: while_leading(leadership.as_ref(), Arc::clone(&tenure)),
        tenure: Arc::clone(&tenure),
    };
    let (sender, inputs) = mpsc::channel();
    let (calls, balancer_calls) = tokio::sync::mpsc::unbounded_channel();
    let term = Arc::new(Term {
        server: Arc::clone(server),
        clock,
        installation: context.installation.clone(),
        inherited: identity.inherited,
        may_act: Arc::clone(&context.may_act),
        controller: ControllerHandle::new(sender.clone()),
        watchers: Arc::default(),
        keyring: Arc::default(),
        readers: readers.into(),
        measurements: Default::default(),
        backup_permit: Semaphore::new(1),
        balancer_calls: balancer_calls.into(),
    });
    // The engine reports when it finds that the store has been replaced.
    let report = {
        let tenure = Arc::clone(&tenure);
        move |reports| {
            drop(sender.send(if tenure.is_lost() { Input::Stop } else { Input::Reports(reports) }))
        }
    };
    let engine =
        server.engine.start(context, Box::new(report)).context("cannot start the engine")?;
    let deleter = FileDeleter::start(server.archives())?;
    let subscribers = Subscribers {
        watchers: Arc::clone(&term.watchers),
        keyring: Arc::clone(&term.keyring),
        balancer_calls: calls,
    };
    let mut thread = ControllerThread::new(
        Arc::clone(server),
        timeline,
        controller,
        engine,
        deleter,
        subscribers,
        leadership.clone(),
    );

    let timeout = if server.engine.runs_tasks_here() { Duration::MAX } else { CLUSTER_TIMEOUT };
    if thread.catch_up(&inputs, timeout).is_continue() {
        tracing::debug!("taking requests");
        announce(shared, term, leadership.as_deref());
        if !shared.is_stopping() {
            thread.run(&inputs);
        }
    }

    shared.set_no_leader("this controller has ceased to lead");
    drop(inputs);
    let ControllerThread { controller, engine, .. } = thread;
    drop(engine);
    controller.into_store().store.close_boxed();
    tracing::debug!("ended");
    ensure!(
        !tenure.is_lost(),
        "another store has taken over this installation, so this one is out of date"
    );
    Ok(())
}

fn while_leading(leadership: Option<&Arc<Leadership>>, tenure: Arc<Tenure>) -> MayAct {
    let Some(leadership) = leadership else { return Arc::new(move || tenure.is_held()) };
    // The reference is weak, so that no straggling thread of the engine's can put off a
    // resignation.
    let leadership = Arc::downgrade(leadership);
    Arc::new(move || {
        tenure.is_held() && leadership.upgrade().is_some_and(|leadership| leadership.is_held())
    })
}

/// Sends requests to this term's routes, until its lease is lost.
fn announce(shared: &Arc<Shared>, term: Arc<Term>, leadership: Option<&Leadership>) {
    let this_term = Arc::downgrade(&term);
    let controller = term.controller.clone();
    let routes = routes::router(Arc::clone(&term));
    shared.state.send_replace(LeaderState::Leading { term, routes });
    let Some(leadership) = leadership else { return };
    let shared = Arc::clone(shared);
    // The controller's thread may be held up in a commit, and requests must not wait for that.
    leadership.on_loss(move || {
        tracing::debug!("the lease is lost");
        controller.stop();
        shared.state.send_if_modified(|state| {
            let is_current =
                state.term().is_some_and(|term| Arc::as_ptr(term) == this_term.as_ptr());
            if is_current {
                *state = LeaderState::NoLeader("this controller has lost its lease".into());
            }
            is_current
        });
    });
}
