//! The cluster's say in an eviction, and the events that tell its victims of it.
//!
//! A pod that a PodDisruptionBudget covers goes through the Eviction API, which charges the budget
//! atomically. The core stops the other pods as it stops any.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    sync::Arc,
};

use ganger_engine::{AttemptId, Claimant, EvictionRequest, Report};
use k8s_openapi::{
    List,
    api::{core::v1::Pod, policy::v1::PodDisruptionBudget},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    api::{ApiError, Call, EventType, collection_path},
    attempt::Attempts,
    context::Context,
    pod::{
        budgets::{self, Budget},
        path,
    },
};

pub async fn answer(cx: Rc<Context>, attempts: Attempts, request: Arc<EvictionRequest>) {
    let pods =
        attempts.all().iter().filter_map(|(id, attempt)| Some((*id, attempt.pod()?))).collect();
    let mut eviction = Eviction { cx: &cx, request: &request, pods, going: BTreeSet::new() };
    let spared = eviction.carry_out().await;
    cx.report(Report::EvictionAnswered { request: Arc::clone(&request), spared });
    eviction.announce().await;
}

/// One request, while it is being answered.
struct Eviction<'a> {
    cx: &'a Context,
    request: &'a EvictionRequest,
    /// The pods of all attempts, and not only of the victims.
    pods: BTreeMap<AttemptId, Rc<Pod>>,
    /// The victims' attempts that do have to go.
    going: BTreeSet<AttemptId>,
}

impl Eviction<'_> {
    fn asked(&self) -> Vec<(AttemptId, Rc<Pod>)> {
        let attempts = self.request.victims.iter().flat_map(|victim| &victim.attempts);
        attempts.filter_map(|id| Some((*id, Rc::clone(self.pods.get(id)?)))).collect()
    }

    /// Returns the attempts that are spared. So is any about which the cluster cannot be asked.
    async fn carry_out(&mut self) -> Vec<AttemptId> {
        let asked = self.asked();
        let mut budgets = Vec::new();
        for namespace in BTreeSet::from_iter(asked.iter().filter_map(|(_, pod)| pod.namespace())) {
            let path = collection_path("policy/v1", &namespace, "poddisruptionbudgets");
            match self.cx.api.send::<List<PodDisruptionBudget>>(&Call::get(&path)).await {
                Ok(list) => budgets.extend(list.items.into_iter().filter_map(Budget::of)),
                Err(error) => {
                    tracing::warn!(
                        "nothing is evicted in {namespace}, whose budgets cannot be read: {error}"
                    );
                    let there = self
                        .pods
                        .iter()
                        .filter(|(_, pod)| pod.namespace().as_ref() == Some(&namespace));
                    return there.map(|(id, _)| *id).collect();
                }
            }
        }
        let spared = budgets::spared(&mut budgets, &self.request.victims, &self.pods);
        if !spared.is_empty() {
            return spared;
        }

        let is_covered = |pod: &Pod| budgets.iter().any(|budget| budget.covers(pod));
        let covered: Vec<_> = asked.iter().filter(|(_, pod)| is_covered(pod)).collect();
        // The API server has more reasons to refuse than the count, and must give them before any
        // pod has gone.
        for (id, pod) in &covered {
            if !self.evict(pod, json!({"dryRun": ["All"]})).await {
                return vec![*id];
            }
        }
        for (id, pod) in &covered {
            if !self.evict(pod, json!({"preconditions": {"uid": pod.uid()}})).await {
                return vec![*id];
            }
            self.cx.report(Report::Evicting(*id, self.request.claimant.clone()));
            self.going.insert(*id);
        }
        self.going.extend(asked.iter().map(|(id, _)| id));
        Vec::new()
    }

    /// Returns whether the pod is out of the way, or with a dry run whether it would be.
    async fn evict(&self, pod: &Pod, options: Value) -> bool {
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction",
            "metadata": {"name": pod.name_any()}, "deleteOptions": options,
        });
        match self.cx.api.send::<Value>(&Call::create(&(path(pod) + "/eviction"), &eviction)).await
        {
            Ok(_) | Err(ApiError { code: 404, .. }) => true,
            Err(ApiError { code: 429, .. }) => false,
            Err(error) => {
                tracing::warn!("the pod {} cannot be evicted: {error}", pod.name_any());
                false
            }
        }
    }

    /// Records an event on each pod that goes, and one on the object that it belongs to.
    async fn announce(&self) {
        let Claimant { job, name, .. } = &self.request.claimant;
        let message = format!("evicted to make room for {name}, which is Ganger's job {job}");
        let mut told = BTreeSet::new();
        for (_, pod) in self.asked().iter().filter(|(id, _)| self.going.contains(id)) {
            let own = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name_any(), "uid": pod.uid()});
            let owners =
                pod.owner_references().iter().filter(|owner| told.insert(owner.uid.clone()));
            let owners = owners.map(|owner| {
                json!({"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name, "uid": owner.uid})
            });
            for mut subject in Vec::from_iter(owners.chain([own])) {
                subject["namespace"] = json!(pod.namespace());
                self.cx.api.record_event(&subject, EventType::Warning, "Preempted", &message).await;
            }
        }
    }
}
