//! Whether PodDisruptionBudgets leave room for a set of evictions. It does no IO.
//!
//! The API server judges one pod at a time, and has the last word. But it would let the first of a
//! gang go and refuse the second, so the whole set is counted here before any is evicted.

use std::{collections::BTreeMap, rc::Rc};

use ganger_engine::{AttemptId, Victim};
use k8s_openapi::api::{core::v1::Pod, policy::v1::PodDisruptionBudget};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};

use super::status;

/// One PodDisruptionBudget, and how many more of its ready pods may go.
pub struct Budget {
    namespace: Option<String>,
    selector: Selector,
    left: usize,
}

impl Budget {
    /// `None` for one that covers no pod.
    pub fn of(object: PodDisruptionBudget) -> Option<Self> {
        let selector = object.spec?.selector?.try_into().ok()?;
        let allowed = object.status.map_or(0, |status| status.disruptions_allowed);
        Some(Self {
            namespace: object.metadata.namespace,
            selector,
            left: allowed.try_into().unwrap_or(0),
        })
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        let is_going = pod.metadata.deletion_timestamp.is_some() || status::has_ended(pod);
        !is_going && pod.metadata.namespace == self.namespace && self.selector.matches(pod.labels())
    }

    fn is_charged_for(&self, pod: &Pod) -> bool {
        self.covers(pod) && status::is_ready(pod)
    }
}

/// The attempts to spare, which are none if the budgets allow for all victims together.
///
/// Otherwise the victims that they do allow for are kept for the scheduler's next choice, and all
/// else that could not go beside those is spared too. So a large job takes few tries to rule out.
pub fn spared(
    budgets: &mut [Budget],
    victims: &[Victim],
    pods: &BTreeMap<AttemptId, Rc<Pod>>,
) -> Vec<AttemptId> {
    let mut others = pods.clone();
    let mut spared = Vec::new();
    for Victim { attempts, .. } in victims {
        let own: Vec<_> = attempts.iter().filter_map(|id| others.remove(id)).collect();
        let cost = |budget: &Budget| own.iter().filter(|pod| budget.is_charged_for(pod)).count();
        if budgets.iter().all(|budget| cost(budget) <= budget.left) {
            for budget in &mut *budgets {
                budget.left -= cost(budget);
            }
        } else {
            spared.extend(attempts);
        }
    }
    if !spared.is_empty() {
        for (id, pod) in others {
            if budgets.iter().any(|budget| budget.left == 0 && budget.is_charged_for(&pod)) {
                spared.push(id);
            }
        }
    }
    spared
}

#[cfg(test)]
mod tests {
    use ganger_spec::JobId;
    use serde_json::{from_value, json};

    use super::*;

    /// Attempts 0 to 3 are ready and covered, 4 is not ready, and 5 is not covered.
    fn spared_with(allowed: i32, victims: &[&[u64]]) -> Vec<u64> {
        let pod = |id: u64| {
            let ready = json!({"type": "Ready", "status": if id == 4 { "False" } else { "True" }});
            let labels = json!({"app": if id == 5 { "other" } else { "kept" }});
            let pod = json!({"metadata": {"labels": labels}, "status": {"conditions": [ready]}});
            (AttemptId(id), Rc::new(from_value(pod).unwrap()))
        };
        let budget = json!({
            "spec": {"selector": {"matchLabels": {"app": "kept"}}},
            "status": {"disruptionsAllowed": allowed},
        });
        let budget = Budget::of(from_value(budget).unwrap()).unwrap();
        let victim = |ids: &&[u64]| Victim {
            job: JobId(1),
            attempts: ids.iter().copied().map(AttemptId).collect(),
        };
        let victims: Vec<_> = victims.iter().map(victim).collect();
        spared(&mut [budget], &victims, &(0..6).map(pod).collect()).iter().map(|id| id.0).collect()
    }

    #[test]
    fn victims_share_a_budget() {
        assert_eq!(spared_with(2, &[&[0], &[1]]), [0; 0]);
        assert_eq!(spared_with(1, &[&[0], &[1]]), [1, 2, 3]);
    }

    #[test]
    fn a_gang_that_a_budget_cannot_pay_for_is_spared_whole_and_costs_it_nothing() {
        assert_eq!(spared_with(1, &[&[0, 1, 5]]), [0, 1, 5]);
        assert_eq!(spared_with(0, &[&[0, 5]]), [0, 5, 1, 2, 3]);
    }

    #[test]
    fn only_ready_pods_that_it_covers_are_counted() {
        assert_eq!(spared_with(0, &[&[4, 5]]), [0; 0]);
    }
}
