//! Amounts of CPUs, memory, GPUs and named resources.

use std::{collections::BTreeMap, fmt};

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
    /// The amounts that are given, by name: memory in bytes, and the rest in thousandths.
    pub(crate) fn amounts(&self) -> impl Iterator<Item = (&str, u64)> {
        let built_in = [
            self.cpu.map(|cpu| ("cpu", cpu.0)),
            self.memory.map(|memory| ("memory", memory.0)),
            self.gpu.map(|gpu| ("gpu", gpu.0)),
        ];
        let named = self.named.iter().map(|(name, amount)| (name.as_str(), amount.0));
        built_in.into_iter().flatten().chain(named)
    }

    pub fn is_empty(&self) -> bool {
        self.amounts().next().is_none()
    }

    /// The sum of these and `times` copies of `other`. Shares of GPUs add up to whole devices.
    pub fn plus(mut self, other: &Self, times: u64) -> Self {
        let add = |own: u64, more: u64| own.saturating_add(more.saturating_mul(times));
        let add_amount = |own: &mut Milli, more: Milli| {
            *own = Milli(add(own.0, more.0)).min(Milli::MAX);
        };
        if let Some(cpu) = other.cpu {
            add_amount(self.cpu.get_or_insert_default(), cpu);
        }
        if let Some(memory) = other.memory {
            let own = self.memory.unwrap_or_default();
            self.memory = Some(Bytes(add(own.0, memory.0)).min(Bytes::MAX));
        }
        if let Some(gpu) = other.gpu {
            add_amount(self.gpu.get_or_insert_default(), gpu);
        }
        if let Some(gpu) = &mut self.gpu
            && *gpu > Milli::ONE
        {
            *gpu = Milli::whole(gpu.rounded_up());
        }
        for (name, amount) in &other.named {
            add_amount(self.named.entry(name.clone()).or_default(), *amount);
        }
        self
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = self.amounts().map(|(name, amount)| match name {
            "memory" => format!("{name}={}", Bytes(amount)),
            _ => format!("{name}={}", Milli(amount)),
        });
        f.write_str(&Vec::from_iter(words).join(" "))
    }
}
