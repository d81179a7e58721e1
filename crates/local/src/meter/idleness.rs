//! Judging from samples whether attempts use the GPUs that they have reserved.
//!
//! An attempt may be stopped on this evidence, so any doubt counts as use.

use std::collections::{BTreeMap, BTreeSet};

use ganger_engine::{AttemptId, GpuUsage, Report};
use ganger_spec::{Bytes, Span};

use super::attempts::RunningAttempts;
use crate::gpu::Reading;

/// One look at one device.
pub struct DeviceSample {
    percent: Option<u32>,
    /// Each process that has it open: its attempt if it can be traced to one, and its memory.
    processes: Option<Vec<(Option<AttemptId>, Bytes)>>,
}

impl DeviceSample {
    pub fn new(reading: &Reading, running: &RunningAttempts) -> Self {
        let processes = reading.processes.as_ref().map(|all| {
            let attempt_of = |pid| running.of_process(pid).map(|attempt| attempt.id);
            all.iter().map(|one| (attempt_of(one.pid), one.memory.unwrap_or_default())).collect()
        });
        Self { percent: reading.percent, processes }
    }

    /// Whether it is certain that the attempt computes nothing on the device.
    fn is_left_idle_by(&self, attempt: AttemptId) -> bool {
        // A process that cannot be traced may be the attempt's, as one in Docker's container is.
        let is_anothers = |(owner, _): &(Option<_>, _)| owner.is_some_and(|owner| owner != attempt);
        match (self.percent, &self.processes) {
            (Some(0), _) => true,
            (_, None) => false,
            // Something computes, and the driver hides it.
            (Some(_), Some(all)) if all.is_empty() => false,
            (_, Some(all)) => all.iter().all(is_anothers),
        }
    }

    fn memory_of(&self, attempt: AttemptId) -> Bytes {
        let own = self.processes.iter().flatten().filter(|(owner, _)| *owner == Some(attempt));
        Bytes(own.map(|(_, memory)| memory.0).sum())
    }
}

/// The attempts that have GPUs, and what the samples so far say of each.
///
/// Idle time is counted in samples and not by a clock, so that a time in which the server was
/// stopped or starved counts for nothing.
#[derive(Default)]
pub struct GpuHolders(BTreeMap<AttemptId, Holder>);

struct Holder {
    /// For each of its devices, the time from the first of an unbroken row of idle samples to the
    /// last. `None` if the last sample was not idle.
    idle_for: BTreeMap<String, Option<Span>>,
    usage: GpuUsage,
}

impl GpuHolders {
    pub fn add(&mut self, attempt: AttemptId, devices: &[String]) {
        if !devices.is_empty() {
            let idle_for = devices.iter().map(|id| (id.clone(), None)).collect();
            self.0.entry(attempt).or_insert(Holder { idle_for, usage: GpuUsage::default() });
        }
    }

    pub fn remove(&mut self, attempt: AttemptId) {
        self.0.remove(&attempt);
    }

    pub fn devices(&self) -> BTreeSet<String> {
        self.0.values().flat_map(|holder| holder.idle_for.keys().cloned()).collect()
    }

    /// Takes in samples that were made `interval` after the last, and reports on each holder that
    /// is among the `running`.
    pub fn count(
        &mut self,
        samples: &BTreeMap<String, DeviceSample>,
        running: &BTreeSet<AttemptId>,
        interval: Span,
    ) -> Vec<Report> {
        let mut reports = Vec::new();
        for (&attempt, holder) in self.0.iter_mut().filter(|(id, _)| running.contains(id)) {
            let usage = &mut holder.usage;
            for (id, idle_for) in &mut holder.idle_for {
                let Some(sample) = samples.get(id) else {
                    *idle_for = None;
                    continue;
                };
                let is_idle = sample.is_left_idle_by(attempt);
                *idle_for =
                    is_idle.then(|| idle_for.map_or(Span::ZERO, |so_far| so_far + interval));
                if let Some(percent) = sample.percent {
                    usage.samples += 1;
                    usage.percent_sum += if is_idle { 0 } else { u64::from(percent) };
                }
                usage.peak_memory = usage.peak_memory.max(sample.memory_of(attempt));
            }
            let idle_for = holder.idle_for.values().copied().min().flatten().unwrap_or_default();
            reports.push(Report::GpusSampled { attempt, usage: *usage, idle_for });
        }
        reports
    }

    /// For how long a device's `running` holders have all left it idle. `None` if it has none, or
    /// if the `fresh` sample says that one may be using it.
    pub fn idle_for(
        &self,
        device: &str,
        fresh: &DeviceSample,
        running: &BTreeSet<AttemptId>,
    ) -> Option<Span> {
        let mut spans = Vec::new();
        for (attempt, holder) in self.0.iter().filter(|(id, _)| running.contains(id)) {
            let Some(so_far) = holder.idle_for.get(device) else { continue };
            if !fresh.is_left_idle_by(*attempt) {
                return None;
            }
            spans.push(so_far.unwrap_or_default());
        }
        spans.into_iter().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: AttemptId = AttemptId(1);
    const OTHER: AttemptId = AttemptId(2);

    fn sample(percent: Option<u32>, owners: Option<&[Option<AttemptId>]>) -> DeviceSample {
        let processes = owners.map(|all| all.iter().map(|owner| (*owner, Bytes::MIB)).collect());
        DeviceSample { percent, processes }
    }

    #[test]
    fn a_device_is_left_idle_only_if_that_is_certain() {
        let is_idle = |percent, owners| sample(percent, owners).is_left_idle_by(OWN);
        assert!(is_idle(Some(0), Some(&[Some(OWN)])));
        assert!(is_idle(Some(0), None));
        assert!(is_idle(Some(90), Some(&[Some(OTHER)])));
        assert!(is_idle(None, Some(&[])));

        assert!(!is_idle(Some(1), Some(&[Some(OWN), Some(OTHER)])));
        assert!(!is_idle(Some(90), Some(&[None])));
        assert!(!is_idle(Some(90), Some(&[])));
        assert!(!is_idle(None, Some(&[Some(OWN)])));
        assert!(!is_idle(None, None));
    }

    #[test]
    fn an_attempt_is_idle_for_as_long_as_all_its_devices_have_been_without_a_break() {
        let mut holders = GpuHolders::default();
        holders.add(OWN, &["0".into(), "1".into()]);
        holders.add(OTHER, &["1".into()]);
        let mut seconds = Vec::new();
        let mut total = GpuUsage::default();
        // `None` is a device that the driver did not answer for.
        for second in [Some(0), Some(0), Some(0), Some(80), Some(0), Some(0), None, Some(0)] {
            let mut samples = BTreeMap::from([("0".into(), sample(Some(0), Some(&[Some(OWN)])))]);
            samples.extend(second.map(|percent| ("1".into(), sample(Some(percent), None))));
            let reports = holders.count(&samples, &[OWN].into(), Span::secs(3));
            let [Report::GpusSampled { attempt: OWN, usage, idle_for }] = reports[..] else {
                panic!("only the attempt that runs is reported: {reports:?}");
            };
            seconds.push(idle_for.as_secs_f64());
            total = usage;
        }
        assert_eq!(seconds, [0.0, 3.0, 6.0, 0.0, 0.0, 3.0, 0.0, 0.0]);
        assert_eq!(total, GpuUsage { samples: 15, percent_sum: 80, peak_memory: Bytes::MIB });
        let idle_for = |percent| holders.idle_for("0", &sample(percent, None), &[OWN].into());
        assert_eq!([idle_for(Some(0)), idle_for(Some(5))], [Some(Span::secs(21)), None]);
    }
}
