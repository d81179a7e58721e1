//! Amounts of CPUs, memory, GPUs and named resources.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Bytes, Milli, Name};

/// What one replica reserves. Any name but `cpu`, `memory` and `gpu` is a named resource.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Milli>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Bytes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Milli>,
    #[serde(flatten)]
    pub named: BTreeMap<Name, Milli>,
}

impl Resources {
    /// Those that are given, by name: memory in bytes, and the rest in thousandths.
    pub(crate) fn amounts(&self) -> impl Iterator<Item = (&str, u64)> {
        let built_in = [
            self.cpu.map(|cpu| ("cpu", cpu.0)),
            self.memory.map(|memory| ("memory", memory.0)),
            self.gpu.map(|gpu| ("gpu", gpu.0)),
        ];
        let named = self.named.iter().map(|(name, amount)| (name.as_str(), amount.0));
        built_in.into_iter().flatten().chain(named)
    }

    /// These with `times` of `other` added. Shares of GPUs add up to whole devices.
    pub fn plus(mut self, other: &Self, times: u64) -> Self {
        let add = |own: Option<u64>, other: u64| {
            own.unwrap_or(0).saturating_add(other.saturating_mul(times))
        };
        let milli = |own: Option<Milli>, other: Milli| {
            Milli(add(own.map(|it| it.0), other.0)).min(Milli::MAX)
        };
        self.cpu = other.cpu.map(|cpu| milli(self.cpu, cpu)).or(self.cpu);
        let memory = other.memory.map(|more| Bytes(add(self.memory.map(|it| it.0), more.0)));
        self.memory = memory.map(|sum| sum.min(Bytes::MAX)).or(self.memory);
        let whole = |gpu: Milli| Milli::whole(gpu.0.div_ceil(Milli::ONE.0));
        let gpu = other.gpu.map(|gpu| milli(self.gpu, gpu)).or(self.gpu);
        self.gpu = gpu.map(|gpu| if gpu > Milli::ONE { whole(gpu) } else { gpu });
        for (name, amount) in &other.named {
            self.named.insert(name.clone(), milli(self.named.get(name).copied(), *amount));
        }
        self
    }
}
