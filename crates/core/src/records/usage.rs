//! What is stored of where attempts ran, what they reserved and what they really used.

use std::collections::BTreeSet;

use ganger_spec::{Bytes, Name, Span};
use serde::{Deserialize, Serialize};

use crate::{Allocation, Amounts, AttemptId, Dimension, Ending, GpuUsage, JobRecord, Time, Usage};

const MOST_NODES_KEPT: usize = 10;

/// Where an attempt runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub node: Name,
    /// The ids of its GPUs. On a shared node there are none, as the orchestrator chooses them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<String>,
}

/// Where several attempts run. It stays small, by keeping only the first few nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Places {
    pub nodes: BTreeSet<Name>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub gpus: BTreeSet<String>,
}

impl Places {
    pub fn add(&mut self, place: Place) {
        if self.nodes.len() < MOST_NODES_KEPT {
            self.nodes.insert(place.node);
        }
        self.gpus.extend(place.gpus);
    }
}

/// A summary of a task's attempts that are over, so that describing the task reads none of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskUsage {
    /// The most that any of them reserved.
    pub reserved: Amounts,
    pub places: Places,
    /// How long those ran that were measured, and how much processor time they took.
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_memory: Bytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuUsage>,
}

impl TaskUsage {
    pub(crate) fn add(&mut self, reserved: &Amounts, place: Place, ending: &Ending) {
        self.reserved.raise_to(&reserved.without_devices());
        self.places.add(place);
        if ending.usage != Usage::default() {
            self.seconds += ending.ended.since(ending.started).as_secs_f64();
            self.cpu_seconds += ending.usage.cpu.as_secs_f64();
            self.peak_memory = self.peak_memory.max(ending.usage.peak_memory);
        }
    }

    pub(crate) fn add_gpu_samples(&mut self, more: GpuUsage) {
        let gpu = self.gpu.get_or_insert_default();
        gpu.samples += more.samples;
        gpu.percent_sum += more.percent_sum;
        gpu.peak_memory = gpu.peak_memory.max(more.peak_memory);
    }
}

/// What one or more of a user's attempts reserved in a queue, times how long they ran, and when
/// that was. These records outlive their jobs, and say what was used in any period.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsageRecord {
    pub queue: Name,
    pub user: Name,
    pub from: Time,
    pub to: Time,
    pub attempts: u64,
    pub cpu_seconds: f64,
    pub gpu_seconds: f64,
    pub byte_seconds: f64,
}

/// Names a [`UsageRecord`] in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsageKey {
    /// The end of the hour in which it was made. None of its attempts ran later.
    pub hour_end: Time,
    pub first_attempt: AttemptId,
}

impl UsageRecord {
    /// The record of one attempt in the allocation.
    pub fn new(job: &JobRecord, allocation: &Allocation, from: Time, took: Span) -> Self {
        let over_time =
            |dimension| allocation.spot.amounts.get(&dimension) as f64 * took.as_secs_f64();
        Self {
            queue: job.queue.clone(),
            user: job.owner.clone(),
            from,
            to: from + took,
            attempts: 1,
            cpu_seconds: over_time(Dimension::Cpu) / 1000.0,
            gpu_seconds: over_time(Dimension::Gpu) / 1000.0,
            byte_seconds: over_time(Dimension::Memory),
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.from = self.from.min(other.from);
        self.to = self.to.max(other.to);
        self.attempts += other.attempts;
        self.cpu_seconds += other.cpu_seconds;
        self.gpu_seconds += other.gpu_seconds;
        self.byte_seconds += other.byte_seconds;
    }
}
