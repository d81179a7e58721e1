//! The pods on the cluster that mind who runs beside them.
//!
//! Their rules bear on where another pod may go, though nothing in that pod says so.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Pod, PodAffinityTerm};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::metadata;

/// The rules of each such pod, by its uid.
#[derive(Default)]
pub struct Neighbours(FxHashMap<String, Vec<Rule>>);

/// The pods that one term of an affinity is about.
struct Rule {
    /// `None` if the term reaches beyond its own namespace.
    namespace: Option<String>,
    selector: Selector,
}

fn terms(pod: &Pod) -> Vec<&PodAffinityTerm> {
    let mut terms = Vec::new();
    let Some(affinity) = pod.spec.as_ref().and_then(|spec| spec.affinity.as_ref()) else {
        return terms;
    };
    if let Some(apart) = &affinity.pod_anti_affinity {
        terms.extend(apart.required_during_scheduling_ignored_during_execution.iter().flatten());
        let soft = apart.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        terms.extend(soft.map(|weighted| &weighted.pod_affinity_term));
    }
    if let Some(together) = &affinity.pod_affinity {
        let soft = together.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        terms.extend(soft.map(|weighted| &weighted.pod_affinity_term));
    }
    terms
}

impl Rule {
    /// `None` for a term that selects nothing, or that the core keeps to by itself.
    fn of(term: &PodAffinityTerm, pod: &Pod) -> Option<Self> {
        let selector = term.label_selector.as_ref()?;
        if selector.match_labels.as_ref().is_some_and(|labels| labels.contains_key(metadata::TASK))
        {
            return None;
        }
        let is_local = term.namespaces.is_none() && term.namespace_selector.is_none();
        let namespace = if is_local { pod.namespace() } else { None };
        Some(Self { namespace, selector: selector.clone().try_into().ok()? })
    }
}

impl Neighbours {
    pub fn observe(&mut self, pod: &Pod, is_on_a_node: bool) {
        let rules: Vec<_> = terms(pod).into_iter().filter_map(|term| Rule::of(term, pod)).collect();
        if rules.is_empty() {
            return;
        }
        let uid = pod.uid().unwrap_or_default();
        if is_on_a_node {
            self.0.insert(uid, rules);
        } else {
            self.0.remove(&uid);
        }
    }

    pub fn retain(&mut self, uids: &FxHashSet<String>) {
        self.0.retain(|uid, _| uids.contains(uid));
    }

    /// Whether any of them has a rule about a pod with these labels.
    pub fn mind(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        self.0.values().flatten().any(|rule| {
            rule.namespace.as_deref().is_none_or(|own| own == namespace)
                && rule.selector.matches(labels)
        })
    }
}
