//! Queues with an `idle_gpu_timeout`, and attempts that leave their GPUs idle.

use fastrand::Rng;
use ganger_core::{GpuUsage, Report};

use super::Chaos;
use crate::random::{chance, maybe, span};

/// A random stream of its own, in the seeds that have idle GPUs.
pub(super) fn random_stream(seed: u64) -> Option<Rng> {
    (seed % 7 == 5).then(|| Rng::with_seed(!seed))
}

impl Chaos {
    pub(super) fn limit_idle_gpus(&mut self) {
        let Some(rng) = &mut self.idle_gpus else { return };
        for queue in &mut self.observer.queues {
            queue.idle_gpu_timeout = maybe(rng, 70, |rng| span(rng, 5000));
        }
    }

    pub(super) fn sample_gpus(&mut self) {
        let Some(rng) = &mut self.idle_gpus else { return };
        let engine = &mut self.rig.engine;
        let mut reports = Vec::new();
        for (attempt, start) in engine.running() {
            let is_reachable = engine.nodes[&start.node].cut_off_since.is_none();
            if !start.devices.is_empty() && is_reachable && chance(rng, 70) {
                let usage = GpuUsage::default();
                reports.push(Report::GpusSampled { attempt, usage, idle_for: span(rng, 8000) });
            }
        }
        engine.reports.extend(reports);
    }
}
