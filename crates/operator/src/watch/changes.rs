//! The changes to the objects of one kind, through outages and before the kind is installed.

use std::time::Duration;

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use ganger_kube::api::Api;
use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{backoff::Backoff, kind::Kind, object::Object};

/// A watch is opened anew this often, in case it has died unseen.
const WATCH_SECONDS: u32 = 120;

/// What a watch has learned about the objects of one kind.
pub enum Change {
    /// A listing begins, or begins again.
    Listing,
    /// The object is new, has changed, or is part of a listing.
    Applied(Object),
    Deleted(Object),
    /// The listing has ended, and no objects exist but those that it had.
    Listed,
}

/// The stream never ends. A kind that is not installed has no objects, until it is.
pub fn changes(
    api: &Api,
    kind: &'static Kind,
    namespace: Option<&str>,
) -> impl Stream<Item = Change> + Send + use<> {
    let full_kind = GroupVersionKind::gvk(kind.group, kind.version, kind.name);
    let resource = ApiResource::from_gvk_with_plural(&full_kind, kind.plural);
    let mut name = format!("{}.{}", kind.plural, kind.group);
    let collection = match namespace {
        Some(namespace) => {
            name += &format!(" in {namespace}");
            kube::Api::namespaced_with(api.client.clone(), namespace, &resource)
        }
        None => kube::Api::all_with(api.client.clone(), &resource),
    };
    let events = api.watch(collection, name, WATCH_SECONDS).boxed();
    let watch = Watch { kind, events, backoff: Backoff::default(), delay: None };
    stream::unfold(watch, |mut watch| async move { Some((watch.next().await?, watch)) })
}

struct Watch {
    kind: &'static Kind,
    events: BoxStream<'static, watcher::Result<Event<DynamicObject>>>,
    backoff: Backoff,
    /// How long to wait before the next try, after an error.
    delay: Option<Duration>,
}

impl Watch {
    async fn next(&mut self) -> Option<Change> {
        loop {
            if let Some(delay) = self.delay.take() {
                sleep(delay).await;
            }
            match self.events.next().await? {
                Ok(Event::Init) => return Some(Change::Listing),
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    self.backoff = Backoff::default();
                    return Some(Change::Applied(Object::new(self.kind, json!(object))));
                }
                Ok(Event::Delete(object)) => {
                    return Some(Change::Deleted(Object::new(self.kind, json!(object))));
                }
                Ok(Event::InitDone) => {
                    self.backoff = Backoff::default();
                    return Some(Change::Listed);
                }
                Err(error) => {
                    self.delay = Some(self.backoff.next());
                    if is_not_installed(&error) {
                        return Some(Change::Listed);
                    }
                }
            }
        }
    }
}

fn is_not_installed(error: &watcher::Error) -> bool {
    matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404)
}
