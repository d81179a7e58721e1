//! Following the cluster's nodes and pods, and noticing when it cannot be seen.

use std::{pin::pin, rc::Rc, time::Duration};

use futures_util::StreamExt;
use ganger_engine::Report;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Resource, ResourceExt,
    api::ListParams,
    runtime::watcher::{self, Event},
};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::{
    effects::resync,
    orphans::{self, Orphans},
};
use crate::{
    api::{ApiError, Backoff},
    attempt::Attempts,
    context::Context,
    metadata::{self, Replica},
    nodes::node_of,
    placeholders::Key,
    pod::status,
};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// A watch that has been silent for this long is opened again, in case it has died unseen.
const WATCH_SECONDS: u32 = 60;

/// Where a watch says that its first listing is complete, or why there is none.
pub type FirstListing = oneshot::Sender<Result<(), String>>;

/// What a watch has learned about the objects of one kind.
enum Change<'a, K> {
    /// The object is new or has changed.
    Applied(&'a K),
    Deleted(&'a K),
    /// A listing has ended, and no objects exist but those with these keys.
    Listed(&'a FxHashSet<String>),
}

/// Lists again whenever the watch has expired. `key` names an object in [`Change::Listed`].
async fn follow<K>(
    cx: &Context,
    listed: FirstListing,
    key: fn(&K) -> String,
    mut on_change: impl FnMut(Change<K>),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let collection = Api::<K>::all(cx.api.client.clone());
    let mut events = pin!(cx.api.watch(collection, K::plural(&()).into(), WATCH_SECONDS));
    let mut listed = Some(listed);
    let mut seen = FxHashSet::default();
    let mut backoff = Backoff::default();
    while let Some(event) = events.next().await {
        match &event {
            Ok(Event::Init) => continue,
            Ok(Event::Apply(object)) => on_change(Change::Applied(object)),
            Ok(Event::Delete(object)) => on_change(Change::Deleted(object)),
            Ok(Event::InitApply(object)) => {
                seen.insert(key(object));
                on_change(Change::Applied(object));
            }
            Ok(Event::InitDone) => {
                on_change(Change::Listed(&std::mem::take(&mut seen)));
                if let Some(listed) = listed.take() {
                    let _ = listed.send(Ok(()));
                }
            }
            Err(error) => {
                if let Some(listed) = listed.take() {
                    let _ = listed.send(Err(format!("cannot list {}: {error}", K::plural(&()))));
                }
                if matches!(error, watcher::Error::InitialListFailed(_)) {
                    seen.clear();
                }
                backoff.wait().await;
                continue;
            }
        }
        backoff = Backoff::default();
        cx.has_reports.notify_one();
    }
}

pub async fn nodes(cx: Rc<Context>, attempts: Attempts, listed: FirstListing) {
    let on_change = |change: Change<Node>| {
        let mut nodes = cx.nodes.borrow_mut();
        match change {
            Change::Applied(node) => nodes.update(node),
            Change::Deleted(node) => nodes.retain(|name| name.as_str() != node.name_any()),
            Change::Listed(names) => nodes.retain(|name| names.contains(name.as_str())),
        }
        for attempt in attempts.all().values() {
            attempt.check_node(&nodes);
        }
    };
    follow(&cx, listed, Node::name_any, on_change).await;
}

pub async fn pods(cx: Rc<Context>, attempts: Attempts, orphans: Rc<Orphans>, listed: FirstListing) {
    let observe = |pod: &Pod, exists: bool| {
        if let Some(key) = Key::of(pod, &cx.setup.installation) {
            return cx.placeholders.observe(key, pod, exists);
        }
        let replica = Replica::of(pod, &cx.setup.installation);
        let is_on_a_node = exists && node_of(pod).is_some() && !status::has_ended(pod);
        cx.neighbours.borrow_mut().observe(pod, is_on_a_node);
        let is_orphan = replica.is_some_and(|replica| {
            replica.attempt <= cx.setup.tenure.inherited.last_attempt
                && orphans::is_orphaned(&cx, replica.job)
        });
        // An orphan that has an owner will be counted as its job's.
        let is_tenant = replica.is_none() || (is_orphan && !orphans::has_owner(pod));
        let takes_room = is_tenant && exists && !status::has_ended(pod);
        cx.nodes.borrow_mut().set_tenant(pod, takes_room);
        let Some(replica) = replica else { return };
        match attempts.get(replica.attempt) {
            Some(attempt) => attempt.observe(pod, exists),
            None if is_orphan => orphans.observe(replica, pod, exists),
            None if exists && metadata::is_unsettled(pod) => attempts.adopt(&cx, replica, pod),
            None => {}
        }
    };
    let on_change = |change: Change<Pod>| match change {
        Change::Applied(pod) => observe(pod, true),
        Change::Deleted(pod) => observe(pod, false),
        Change::Listed(uids) => {
            cx.nodes.borrow_mut().retain_tenants(|uid| uids.contains(uid));
            cx.neighbours.borrow_mut().retain(uids);
            orphans.retain(uids);
            cx.placeholders.retain(uids);
            for attempt in attempts.all().values() {
                attempt.check_if_unlisted(&cx, uids);
            }
        }
    };
    follow(&cx, listed, |pod| pod.uid().unwrap_or_default(), on_change).await;
}

/// Calls the API server now and then, and tells the core when it cannot be reached. A watch that
/// hears nothing cannot tell a quiet cluster from an outage.
pub async fn heartbeat(cx: Rc<Context>, attempts: Attempts) {
    let nodes = Api::<Node>::all(cx.api.client.clone());
    let only_one = ListParams::default().limit(1);
    let mut misses = 0;
    loop {
        sleep(if misses > 0 { HEARTBEAT / 5 } else { HEARTBEAT }).await;
        let answer = timeout(HEARTBEAT, nodes.list_metadata(&only_one)).await;
        let error = match answer {
            Ok(Ok(_)) => None,
            Ok(Err(error)) => Some(ApiError::from(error)),
            Err(_) => Some(ApiError::unanswered("it does not answer")),
        };
        misses = if error.is_some() { misses + 1 } else { 0 };
        let is_blind = misses >= 2;
        let was_blind = cx.is_blind.replace(is_blind);
        if is_blind
            && !was_blind
            && let Some(error) = error
        {
            tracing::warn!("cannot reach the API server: {error}");
            cx.report(Report::Blind);
        } else if was_blind && !is_blind {
            tracing::info!("the API server answers again");
            resync(&cx, &attempts);
        }
    }
}
