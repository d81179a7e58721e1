//! Following each kind, and keeping one duty going for each object that needs one.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    pin::pin,
    sync::Arc,
};

use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, join, join_all},
    stream::FuturesUnordered,
};
use ganger_kube::api::{Api, Backoff};
use ganger_manifest::Definition;
use tokio::sync::{oneshot, watch};

use crate::{
    Order, Scheduler, Setup,
    changes::{Change, changes},
    context::Context,
    duty,
    kind::{KINDS, Kind, PRIORITY_CLASS, Sort},
    object::{Object, Run},
    scope::Ownership,
    status,
};

/// Runs until it is dropped, which stops every duty at once and leaves their jobs running.
pub async fn run<S: Scheduler>(setup: Setup, scheduler: S) {
    let Setup { config, options, installation, may_act } = setup;
    let is_dry_run = options.is_dry_run;
    let api = match Api::connect(config, Arc::new(move || !is_dry_run && may_act())) {
        Ok(api) => api,
        Err(error) => return scheduler.note(&format!("the operator cannot start: {error}")),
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
    let (classes, parents) = Default::default();
    let cx = &Context { api, scheduler, options, installation, inherited, classes, parents };

    let mut followers = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.sort != Sort::Definition) {
        let namespaces = match cx.options.namespaces.as_ref().filter(|_| kind.is_namespaced()) {
            Some(namespaces) => namespaces.iter().map(|it| Some(it.as_str())).collect(),
            None => vec![None],
        };
        for namespace in namespaces {
            let (entries, duties, listed) = Default::default();
            followers.push(Follower { cx, kind, namespace, entries, duties, listed }.run().boxed());
        }
    }
    let follow = async {
        let _ = cx.classes.subscribe().wait_for(Option::is_some).await;
        join_all(followers).await
    };
    join(follow_classes(cx), follow).await;
}

async fn follow_classes<S: Scheduler>(cx: &Context<S>) {
    let mut changes = pin!(changes(cx, &PRIORITY_CLASS, None));
    let (mut known, mut is_listed) = (BTreeMap::new(), false);
    while let Some(change) = changes.next().await {
        match change {
            Change::Listing => (known, is_listed) = Default::default(),
            Change::Listed => is_listed = true,
            // The translator knows these, whose values no user may give.
            Change::Is(class) if class.name().starts_with("system-") => {}
            Change::Is(class) => {
                let (kind, name) = (PRIORITY_CLASS.name.into(), class.name().to_owned());
                known.insert(name.clone(), Definition { kind, name, manifest: class.value });
            }
            Change::Was(class) => _ = known.remove(class.name()),
        }
        if is_listed {
            cx.classes.send_replace(Some(known.values().cloned().collect()));
        }
    }
}

/// Dropping either tells its duty that the object needs it no more.
enum Entry {
    Live(watch::Sender<Arc<Object>>),
    Expiring(#[expect(dead_code, reason = "it is only ever dropped")] oneshot::Sender<()>),
}

struct Follower<'a, S> {
    cx: &'a Context<S>,
    kind: &'static Kind,
    namespace: Option<&'a str>,
    /// By uid. A finished object has one only if it has a TTL.
    entries: HashMap<String, Entry>,
    duties: FuturesUnordered<BoxFuture<'a, ()>>,
    /// During a listing, the uids so far.
    listed: Option<HashSet<String>>,
}

impl<S: Scheduler> Follower<'_, S> {
    async fn run(mut self) {
        let mut changes = pin!(changes(self.cx, self.kind, self.namespace));
        let mut is_first_listing = true;
        loop {
            let change = tokio::select! {
                change = changes.next() => change,
                Some(()) = self.duties.next() => continue,
            };
            match change {
                Some(Change::Listing) => self.listed = Some(HashSet::new()),
                Some(Change::Is(object)) if !object.is_being_deleted() => self.see(object),
                Some(Change::Is(object) | Change::Was(object)) => {
                    self.tell_owners(&object);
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

    fn see(&mut self, object: Object) {
        let (cx, uid) = (self.cx, object.uid().to_owned());
        self.listed.iter_mut().for_each(|listed| _ = listed.insert(uid.clone()));
        self.tell_owners(&object);
        let is_ours = cx.claim_on(&object).is_some();
        if status::finished_at(&object).is_some() {
            self.entries.remove(&uid);
            let due = status::expires_at(&object).filter(|_| is_ours && !cx.options.is_dry_run);
            if let Some(due) = due {
                let (entry, dropped) = oneshot::channel();
                self.duties.push(duty::expire(cx, &object, due, dropped).boxed());
                self.entries.insert(uid, Entry::Expiring(entry));
            }
            return;
        }
        if let Some(Entry::Live(entry)) = self.entries.get(&uid) {
            entry.send_replace(Arc::new(object));
            return;
        }
        let is_wanted = match cx.options.standing(&object) {
            _ if is_ours || matches!(self.kind.sort, Sort::Queue | Sort::Command) => true,
            Ownership::Free => true,
            Ownership::StartedByAnother => cx.options.is_dry_run,
            Ownership::OutOfScope => false,
        };
        if is_wanted {
            let (entry, inbox) = watch::channel(Arc::new(object));
            self.duties.push(duty::begin(cx, inbox));
            self.entries.insert(uid, Entry::Live(entry));
        }
    }

    fn tell_owners(&self, object: &Object) {
        let parents = self.cx.parents();
        object.owners().filter_map(|uid| parents.get(uid)).for_each(|it| it.notify_one());
    }

    /// Their objects were deleted while no controller ran.
    fn cancel_orphans(&mut self, listed: &HashSet<String>) {
        let cx = self.cx;
        for (uid, (_, job)) in &cx.inherited {
            let is_followed = job.owner["apiVersion"] == self.kind.api_version()
                && job.owner["kind"] == self.kind.name
                && self.namespace.is_none_or(|it| it == job.namespace);
            if is_followed && !listed.contains(uid) && !cx.options.is_dry_run {
                let cancel = async move {
                    let mut backoff = Backoff::default();
                    while cx.scheduler.order(job.id, Order::Cancel).await.is_err() {
                        backoff.wait().await;
                    }
                };
                self.duties.push(cancel.boxed());
            }
        }
    }
}
