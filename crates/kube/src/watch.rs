//! Following the cluster's nodes and pods, and noticing when it cannot be seen.

use std::{pin::pin, rc::Rc, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use crate::{
    api::Backoff,
    attempt::{Attempt, status},
    marks::{self, Replica},
    world::World,
};

const HEARTBEAT: Duration = Duration::from_secs(5);
/// A watch that has been silent for this long is opened again, in case it has died unseen.
const WATCH_SECONDS: u32 = 60;

/// Told once: that the first listing is complete, or why there is none.
pub type Listed = oneshot::Sender<Result<(), String>>;

enum Change<'a, K> {
    Is(&'a K),
    Was(&'a K),
    /// A fresh listing has ended. These are all that there are.
    Only(&'a FxHashSet<String>),
}

/// Lists again whenever the watch has expired. `key` names an object in [`Change::Only`].
async fn follow<K>(
    world: &World,
    listed: Listed,
    key: fn(&K) -> String,
    mut heed: impl FnMut(Change<K>),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let config = watcher::Config::default().timeout(WATCH_SECONDS);
    let mut events = pin!(watcher::watcher(Api::<K>::all(world.api.client.clone()), config));
    let (mut listed, mut seen, mut backoff) =
        (Some(listed), FxHashSet::default(), Backoff::default());
    while let Some(event) = events.next().await {
        match &event {
            Ok(Event::Init) => continue,
            Ok(Event::Apply(object)) => heed(Change::Is(object)),
            Ok(Event::Delete(object)) => heed(Change::Was(object)),
            Ok(Event::InitApply(object)) => {
                seen.insert(key(object));
                heed(Change::Is(object));
            }
            Ok(Event::InitDone) => {
                heed(Change::Only(&std::mem::take(&mut seen)));
                listed.take().map(|listed| listed.send(Ok(())));
            }
            Err(error) => {
                let cause = format!("cannot list {}: {error}", K::plural(&()));
                listed.take().map(|listed| listed.send(Err(cause)));
                if matches!(error, watcher::Error::InitialListFailed(_)) {
                    seen.clear();
                }
                backoff.wait().await;
                continue;
            }
        }
        backoff = Backoff::default();
        world.has_news.notify_one();
    }
}

pub async fn nodes(world: Rc<World>, listed: Listed) {
    let heed = |change: Change<Node>| {
        let mut nodes = world.nodes.borrow_mut();
        match change {
            Change::Is(node) => nodes.update(node),
            Change::Was(node) => nodes.retain(|name| name.as_str() != node.name_any()),
            Change::Only(names) => nodes.retain(|name| names.contains(name.as_str())),
        }
        world.attempts.borrow().values().for_each(|attempt| attempt.look_at_node(&nodes));
    };
    follow(&world, listed, Node::name_any, heed).await;
}

pub async fn pods(world: Rc<World>, listed: Listed) {
    let see = |pod: &Pod, exists: bool| {
        let replica = Replica::of(pod, &world.setup.installation);
        let takes_room = replica.is_none() && exists && !status::has_ended(pod);
        world.nodes.borrow_mut().set_tenant(pod, takes_room);
        let Some(replica) = replica else { return };
        match world.attempt(replica.attempt) {
            Some(attempt) => attempt.see(pod, exists),
            None if exists && marks::is_held(pod) => Attempt::adopt(&world, replica, pod),
            None => {}
        }
    };
    let heed = |change: Change<Pod>| match change {
        Change::Is(pod) => see(pod, true),
        Change::Was(pod) => see(pod, false),
        Change::Only(uids) => {
            world.nodes.borrow_mut().retain_tenants(|uid| uids.contains(uid));
            world.attempts.borrow().values().for_each(|attempt| attempt.doubt_unless(&world, uids));
        }
    };
    follow(&world, listed, |pod| pod.uid().unwrap_or_default(), heed).await;
}

/// A watch that hears nothing cannot tell a quiet cluster from an outage.
pub async fn heartbeat(world: Rc<World>) {
    let mut misses = 0;
    loop {
        sleep(if misses > 0 { HEARTBEAT / 5 } else { HEARTBEAT }).await;
        let nodes = Api::<Node>::all(world.api.client.clone());
        let answer =
            timeout(HEARTBEAT, nodes.list_metadata(&kube::api::ListParams::default().limit(1)))
                .await;
        misses = if matches!(answer, Ok(Ok(_))) { 0 } else { misses + 1 };
        world.set_blind(misses >= 2);
    }
}
