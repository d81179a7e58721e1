//! Following each kind, and keeping one reconciler going for each object that needs one.

mod changes;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    pin::pin,
    sync::{Arc, Mutex},
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, join, join_all},
    stream::FuturesUnordered,
};
use ganger_kube::api::{Api, Backoff};
use ganger_manifest::Definition;
use tokio::sync::{oneshot, watch};

use self::changes::{Change, changes};
use crate::{
    context::{Context, Setup},
    kind::{KINDS, Kind, PRIORITY_CLASS, Sort},
    object::{Object, Run},
    reconcile,
    scheduler::{Order, Scheduler},
    scope::Ownership,
    status,
    takeover::Takeover,
};

/// Runs until it is dropped, which stops every reconciler at once and leaves their jobs running.
pub async fn run<S: Scheduler>(setup: Setup, scheduler: S) {
    let Setup { access, options, installation, inherited_ids, may_act } = setup;
    let is_dry_run = options.is_dry_run;
    let api = match Api::connect(access, Arc::new(move || !is_dry_run && may_act())) {
        Ok(api) => api,
        Err(error) => return tracing::warn!("the operator cannot start: {error}"),
    };
    let mut backoff = Backoff::default();
    let live = loop {
        match scheduler.live(None).await {
            Ok(live) => break live,
            Err(_) => backoff.wait().await,
        }
    };
    let mut inherited = HashMap::new();
    for job in live {
        if let Some((uid, run)) = Run::of_key(&job.key) {
            inherited.insert(uid.to_owned(), (run, job));
        }
    }
    let takeover =
        Takeover::begin(&api, &installation, inherited_ids, |uid| inherited.contains_key(uid))
            .await;
    let cx = &Context {
        api,
        scheduler,
        options,
        installation,
        inherited,
        takeover,
        classes: watch::Sender::new(None),
        parents: Mutex::default(),
        queues_changed: watch::Sender::new(()),
    };

    let mut watchers = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.sort != Sort::Definition) {
        match &cx.options.namespaces {
            Some(namespaces) if kind.is_namespaced() => {
                for namespace in namespaces {
                    watchers.push(KindWatcher::new(cx, kind, Some(namespace)).run().boxed());
                }
            }
            _ => watchers.push(KindWatcher::new(cx, kind, None).run().boxed()),
        }
    }
    let watch_kinds = async {
        let _ = cx.classes.subscribe().wait_for(Option::is_some).await;
        join_all(watchers).await
    };
    join(watch_classes(cx), watch_kinds).await;
}

/// Keeps the context's PriorityClasses up to date.
async fn watch_classes<S: Scheduler>(cx: &Context<S>) {
    let mut changes = pin!(changes(&cx.api, &PRIORITY_CLASS, None));
    let mut known = BTreeMap::new();
    let mut is_listed = false;
    while let Some(change) = changes.next().await {
        match change {
            Change::Listing => {
                known.clear();
                is_listed = false;
            }
            Change::Listed => is_listed = true,
            // The translator knows these, whose values no user may give.
            Change::Applied(class) if class.name().starts_with("system-") => {}
            Change::Applied(class) => {
                let kind = PRIORITY_CLASS.name.into();
                let name = class.name().to_owned();
                known.insert(name.clone(), Definition { kind, name, manifest: class.value });
            }
            Change::Deleted(class) => {
                known.remove(class.name());
            }
        }
        if is_listed {
            cx.classes.send_replace(Some(known.values().cloned().collect()));
        }
    }
}

/// The handle to what is being done for an object. Dropping it says that the object needs that no
/// more.
enum Entry {
    Live(watch::Sender<Arc<Object>>),
    Expiring(#[expect(dead_code, reason = "it is only ever dropped")] oneshot::Sender<()>),
}

/// Watches one kind in one namespace, or in all, and polls the reconcilers of its objects.
struct KindWatcher<'a, S> {
    cx: &'a Context<S>,
    kind: &'static Kind,
    namespace: Option<&'a str>,
    /// The entries, by their objects' uids. A finished object has one only if it has a TTL.
    entries: HashMap<String, Entry>,
    reconcilers: FuturesUnordered<BoxFuture<'a, ()>>,
    /// The uids that the listing under way has had so far.
    listed: Option<HashSet<String>>,
}

impl<'a, S: Scheduler> KindWatcher<'a, S> {
    fn new(cx: &'a Context<S>, kind: &'static Kind, namespace: Option<&'a str>) -> Self {
        Self {
            cx,
            kind,
            namespace,
            entries: HashMap::new(),
            reconcilers: FuturesUnordered::new(),
            listed: None,
        }
    }

    async fn run(mut self) {
        let mut changes = pin!(changes(&self.cx.api, self.kind, self.namespace));
        let mut is_first_listing = true;
        loop {
            let change = tokio::select! {
                change = changes.next() => change,
                Some(()) = self.reconcilers.next() => continue,
            };
            match change {
                Some(Change::Listing) => self.listed = Some(HashSet::new()),
                Some(Change::Applied(object)) if !object.is_being_deleted() => self.observe(object),
                Some(Change::Applied(object) | Change::Deleted(object)) => {
                    self.wake_owners(&object);
                    self.entries.remove(object.uid());
                }
                Some(Change::Listed) => {
                    let listed = self.listed.take().unwrap_or_default();
                    self.entries.retain(|uid, _| listed.contains(uid));
                    if std::mem::take(&mut is_first_listing) {
                        self.cancel_orphans(&listed);
                    }
                }
                None => return,
            }
        }
    }

    fn observe(&mut self, object: Object) {
        let cx = self.cx;
        let uid = object.uid().to_owned();
        if let Some(listed) = &mut self.listed {
            listed.insert(uid.clone());
        }
        self.wake_owners(&object);
        let is_ours = cx.claim_on(&object).is_some();
        if status::finished_at(&object).is_some() {
            self.entries.remove(&uid);
            if is_ours
                && !cx.options.is_dry_run
                && let Some(due) = status::expires_at(&object)
            {
                let (entry, dropped) = oneshot::channel();
                self.reconcilers.push(reconcile::expire(cx, &object, due, dropped).boxed());
                self.entries.insert(uid, Entry::Expiring(entry));
            }
            return;
        }
        if let Some(Entry::Live(entry)) = self.entries.get(&uid) {
            entry.send_replace(Arc::new(object));
            return;
        }
        let is_wanted = match cx.options.ownership(&object) {
            _ if is_ours || matches!(self.kind.sort, Sort::Queue | Sort::Command) => true,
            Ownership::Free => true,
            Ownership::StartedByAnother => cx.options.is_dry_run,
            Ownership::OutOfScope => false,
        };
        if is_wanted {
            let (entry, inbox) = watch::channel(Arc::new(object));
            self.reconcilers.push(reconcile::start(cx, inbox));
            self.entries.insert(uid, Entry::Live(entry));
        }
    }

    fn wake_owners(&self, object: &Object) {
        let parents = self.cx.parents();
        for owner in object.owners() {
            if let Some(parent) = parents.get(owner) {
                parent.notify_one();
            }
        }
    }

    /// Cancels the jobs whose objects were deleted while no controller ran.
    fn cancel_orphans(&mut self, listed: &HashSet<String>) {
        let cx = self.cx;
        for (uid, (_, job)) in &cx.inherited {
            let is_watched = job.owner["apiVersion"] == self.kind.api_version()
                && job.owner["kind"] == self.kind.name
                && self.namespace.is_none_or(|namespace| namespace == job.namespace);
            if is_watched && !listed.contains(uid) && !cx.options.is_dry_run {
                let cancel = async move {
                    let mut backoff = Backoff::default();
                    while cx.scheduler.order(job.id, Order::Cancel).await.is_err() {
                        backoff.wait().await;
                    }
                };
                self.reconcilers.push(cancel.boxed());
            }
        }
    }
}
