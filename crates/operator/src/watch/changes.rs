//! The changes to the objects of one kind, through outages and before the kind is installed.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use kube::{
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event},
};
use serde_json::json;

use crate::{Scheduler, context::Context, kind::Kind, object::Object, pauses::Pauses};

/// A watch that has been silent for this long is opened again, in case it has died unseen.
const WATCH_SECONDS: u32 = 120;

pub enum Change {
    /// A listing begins, or begins again.
    Listing,
    Is(Object),
    Was(Object),
    Listed,
}

/// It never ends. A kind that is not installed has no objects, until it is.
pub fn changes<'a, S: Scheduler>(
    cx: &'a Context<S>,
    kind: &'static Kind,
    namespace: Option<&str>,
) -> impl Stream<Item = Change> + Send + use<'a, S> {
    let name = GroupVersionKind::gvk(kind.group, kind.version, kind.name);
    let (client, resource) =
        (cx.api.client.clone(), ApiResource::from_gvk_with_plural(&name, kind.plural));
    let api: kube::Api<DynamicObject> = match namespace {
        Some(namespace) => kube::Api::namespaced_with(client, namespace, &resource),
        None => kube::Api::all_with(client, &resource),
    };
    let events = watcher::watcher(api, watcher::Config::default().timeout(WATCH_SECONDS)).boxed();
    let object = move |it| Object::new(kind, json!(it));
    let start = (events, Pauses::default(), Duration::ZERO, String::new());
    stream::unfold(start, move |(mut events, mut pauses, mut pause, mut complaint)| async move {
        let change = loop {
            if !pause.is_zero() {
                tokio::time::sleep(std::mem::take(&mut pause)).await;
            }
            let error = match events.next().await? {
                Ok(Event::Init) => break Change::Listing,
                Ok(Event::Apply(it) | Event::InitApply(it)) => break Change::Is(object(it)),
                Ok(Event::Delete(it)) => break Change::Was(object(it)),
                Ok(Event::InitDone) => {
                    (pauses, complaint) = Default::default();
                    break Change::Listed;
                }
                Err(error) => error,
            };
            pause = pauses.next();
            match error {
                watcher::Error::InitialListFailed(kube::Error::Api(it)) if it.code == 404 => {
                    break Change::Listed;
                }
                watcher::Error::InitialListFailed(error) if complaint != error.to_string() => {
                    complaint = error.to_string();
                    let Kind { plural, group, .. } = kind;
                    cx.scheduler.note(&format!("cannot list {plural}.{group}: {complaint}"));
                }
                _ => {}
            }
        };
        if matches!(change, Change::Is(_)) {
            pauses = Pauses::default();
        }
        Some((change, (events, pauses, pause, complaint)))
    })
}
