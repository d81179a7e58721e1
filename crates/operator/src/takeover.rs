//! Which objects have pods that a lost store has left running.

use std::collections::HashSet;

use ganger_engine::InheritedIds;
use ganger_kube::{
    api::{Api, Call},
    json::{items, text},
    remains::{INSTALLATION, TAKEOVER_TIME},
};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};

use crate::kind::QUEUE;

/// What must be back in the store before other jobs start, which could otherwise take its room or
/// pass a ceiling.
pub struct Takeover {
    pub ids: InheritedIds,
    queues: Awaited,
    /// The objects whose pods run.
    jobs: Awaited,
    /// An object may be gone, or out of scope, and so never be taken over.
    deadline: Instant,
}

/// The uids of objects.
type Awaited = watch::Sender<HashSet<String>>;

/// The metadata of the objects in a list that are not being deleted.
async fn list(api: &Api, path: &str) -> Vec<Value> {
    let list: Value = api.send_with_retries(&Call::get(path)).await.unwrap_or_default();
    let metadata = items(&list["items"]).iter().map(|object| &object["metadata"]);
    metadata.filter(|metadata| metadata["deletionTimestamp"].is_null()).cloned().collect()
}

fn uid(object: &Value) -> String {
    text(&object["uid"]).to_owned()
}

impl Takeover {
    /// `has_job` says whether the store has a live job for the object of that uid.
    pub async fn begin(
        api: &Api,
        installation: &str,
        ids: InheritedIds,
        has_job: impl Fn(&str) -> bool,
    ) -> Self {
        let (mut queues, mut jobs) = Default::default();
        if ids != InheritedIds::default() {
            queues = list(api, &QUEUE.collection_path("")).await.iter().map(uid).collect();
            let unfinished = "status.phase!%3DSucceeded,status.phase!%3DFailed";
            let path = format!(
                "/api/v1/pods?labelSelector={INSTALLATION}%3D{installation}&fieldSelector={unfinished}"
            );
            let pods = list(api, &path).await;
            let owners = pods.iter().flat_map(|pod| items(&pod["ownerReferences"])).map(uid);
            jobs = owners.filter(|uid| !has_job(uid)).collect();
        }
        Self {
            ids,
            queues: Awaited::new(queues),
            jobs: Awaited::new(jobs),
            deadline: Instant::now() + TAKEOVER_TIME,
        }
    }

    pub fn mark_done(&self, uid: &str) {
        for awaited in [&self.queues, &self.jobs] {
            awaited.send_if_modified(|awaited| awaited.remove(uid));
        }
    }

    pub async fn until_queues_are_done(&self) {
        self.until_empty(&self.queues).await;
    }

    pub async fn until_all_are_done(&self) {
        self.until_empty(&self.queues).await;
        self.until_empty(&self.jobs).await;
    }

    async fn until_empty(&self, awaited: &Awaited) {
        let _ = timeout_at(self.deadline, awaited.subscribe().wait_for(HashSet::is_empty)).await;
    }
}
