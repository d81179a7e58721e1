//! What containers and pods ask for.

use ganger_spec::{
    Bytes, MemoryLimit, Milli, Resources, kubernetes,
    kubernetes::{Amounts, Quantity},
};

use crate::{gpu::is_named_gpu, quantity, read::Field};

/// The `requests` and `limits` of a container, or of a whole pod.
#[derive(Debug, Clone, Default)]
pub(super) struct Requirements {
    pub requests: Amounts,
    /// A resource that is missing here has no limit.
    pub limits: Amounts,
}

impl Requirements {
    /// Reads the `resources` of a container, or of a pod's `spec`.
    pub fn of(holder: &Field) -> Self {
        let resources = holder.get("resources");
        let asked = resources.get("requests");
        let allowed = resources.get("limits");
        let mut requests = quantity::amounts(&asked);
        let limits = quantity::amounts(&allowed);
        for (name, limit) in &limits {
            let request = *requests.entry(name.clone()).or_insert(*limit);
            asked.get(name).require(request <= *limit, "is more than its limit");
        }
        for name in requests.keys().filter(|name| !kubernetes::is_counted(name)) {
            let field = asked.get(name).present().unwrap_or_else(|| allowed.get(name));
            if name == "ephemeral-storage" || name.starts_with("hugepages-") {
                field.warn_off_cluster("is neither reserved nor limited without a cluster");
            } else {
                field.error("is no resource: use `cpu`, `memory` or a name like `nvidia.com/gpu`");
            }
        }
        for name in requests.keys().filter(|name| is_named_gpu(name)) {
            let field = allowed.get(name).present().unwrap_or_else(|| asked.get(name));
            field.warn_off_cluster("stands for whole GPUs of any model without a cluster");
        }
        Self { requests, limits }
    }

    /// The most that is in use at any one time. Each init container comes with whether it is a
    /// sidecar, and what the pod states for itself wins.
    pub fn of_pod(
        init: impl Iterator<Item = (Self, bool)>,
        ordinary: impl Iterator<Item = Self>,
        stated: Self,
    ) -> Self {
        let mut running = None::<Self>;
        let mut stages = Vec::new();
        let beside = |running: &Option<Self>, more: Self| match running {
            Some(running) => more.combined(running, Quantity::plus),
            None => more,
        };
        for (needs, keeps_running) in init.chain(ordinary.map(|needs| (needs, true))) {
            let together = beside(&running, needs);
            if keeps_running { running = Some(together) } else { stages.push(together) }
        }
        let peak = |peak: Self, stage: &Self| peak.combined(stage, Quantity::max);
        let mut needs = stages.iter().fold(running.unwrap_or_default(), peak);
        needs.requests.extend(stated.requests);
        needs.limits.extend(stated.limits);
        needs
    }

    fn combined(mut self, other: &Self, join: fn(Quantity, Quantity) -> Quantity) -> Self {
        for (name, amount) in &other.requests {
            let own = self.requests.entry(name.clone()).or_default();
            *own = join(*own, *amount);
        }
        self.limits.retain(|name, own| {
            let Some(limit) = other.limits.get(name) else { return false };
            *own = join(*own, *limit);
            true
        });
        self
    }

    pub fn reserved(&self) -> Resources {
        let mut requests = self.requests.clone();
        requests.retain(|_, amount| !amount.is_zero());
        let mut resources = kubernetes::resources(&requests);
        resources.cpu.get_or_insert(Milli(0));
        resources.memory = resources.memory.map(|bytes| bytes.max(Bytes::MIB));
        resources
    }

    pub fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit(
            self.limits.get("memory").filter(|limit| !limit.is_zero()).map(|limit| limit.bytes()),
        )
    }
}
