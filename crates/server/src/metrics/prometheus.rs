//! Metrics for Prometheus. A label is one of a fixed set or the name of a queue or a resource,
//! which only admins make, and never a job, a user or a node.

use std::{collections::BTreeMap, sync::atomic::AtomicU64, time::Duration};

use ganger_api::{Node, NodeState, Queue, Server, word};
use ganger_core::{Change, EventKind, Outcome};
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::{ConstCounter, Counter},
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

pub const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

/// What is counted as it happens. The rest is looked up when somebody asks.
pub struct Metrics {
    jobs: Counters,
    attempts: Counters,
    commits: Histogram,
}

impl Default for Metrics {
    /// Every series exists from the start, so that its first rise is seen as one.
    fn default() -> Self {
        let family = |label, values: &[&'static str]| {
            let family = Counters::default();
            for value in values {
                drop(family.get_or_create(&[(label, *value)]));
            }
            family
        };
        Self {
            jobs: family("state", &["succeeded", "failed", "cancelled"]),
            attempts: family("outcome", &["succeeded", "failed", "interrupted"]),
            commits: Histogram::new(exponential_buckets(0.000_25, 4.0, 8)),
        }
    }
}

impl Metrics {
    /// Counts what one commit has stored.
    pub fn count(&self, changes: &[Change], took: Duration) {
        if !changes.is_empty() {
            self.commits.observe(took.as_secs_f64());
        }
        for change in changes {
            let (family, label) = match change {
                Change::Attempt { record, .. } => {
                    let outcome = match record.outcome {
                        Outcome::Succeeded | Outcome::Dismissed => "succeeded",
                        Outcome::Failed(_) | Outcome::Retried(_) => "failed",
                        Outcome::Interrupted(_) | Outcome::NotNeeded => "interrupted",
                    };
                    (&self.attempts, ("outcome", outcome))
                }
                Change::Event(ganger_core::Event {
                    what: EventKind::Ended(verdict, _), ..
                }) => (&self.jobs, ("state", verdict.as_str())),
                _ => continue,
            };
            family.get_or_create(&[label]).inc();
        }
    }

    /// All metrics, in Prometheus's text format.
    pub fn text(&self, server: &Server, queues: &[Queue], nodes: &[Node]) -> String {
        let mut registry = Registry::with_prefix("ganger");
        registry.register("jobs_ended", "Runs of jobs that ended", self.jobs.clone());
        registry.register("attempts_ended", "Attempts that ended", self.attempts.clone());
        registry.register(
            "commit_duration_seconds",
            "Time to decide and store",
            self.commits.clone(),
        );

        registry.register(
            "store_records_read",
            "Records read",
            ConstCounter::new(server.records_read),
        );
        registry.register(
            "store_records_written",
            "Records written",
            ConstCounter::new(server.records_written),
        );
        let is_refusing = ConstGauge::new(i64::from(server.refusing.is_some()));
        registry.register("refusing_work", "1 while the store takes no new work", is_refusing);
        let started = ConstGauge::new(server.started_at.as_second());
        registry.register("start_time_seconds", "When the leader's process started", started);

        let resources =
            || server.resources.iter().map(|resource| ([resource.name.as_str()], resource));
        let total =
            gauges(["resource"], resources().map(|(name, resource)| (name, resource.total)));
        registry.register("resource_capacity", "What all nodes have; memory in bytes", total);
        let used = gauges(["resource"], resources().map(|(name, resource)| (name, resource.used)));
        registry.register("resource_reserved", "What jobs have reserved; memory in bytes", used);

        let of_queues = |value: fn(&Queue) -> f64| {
            gauges(["queue"], queues.iter().map(|queue| ([queue.name.as_str()], value(queue))))
        };
        registry.register(
            "queue_jobs",
            "Jobs that have not ended",
            of_queues(|queue| queue.jobs.into()),
        );
        let waiting = of_queues(|queue| queue.waiting_jobs.into());
        registry.register("queue_waiting_jobs", "Jobs that have yet to start", waiting);
        let share = of_queues(|queue| queue.share);
        registry.register("queue_share_ratio", "The largest part held of any resource", share);
        let used = queues.iter().flat_map(|queue| {
            queue.used.iter().map(|(name, amount)| ([queue.name.as_str(), name], *amount))
        });
        let used = gauges(["queue", "resource"], used);
        registry.register(
            "queue_reserved",
            "What a queue's jobs have reserved; memory in bytes",
            used,
        );

        let mut states = BTreeMap::from([(word(NodeState::Ready), 0.0)]);
        for node in nodes {
            *states.entry(word(node.state)).or_default() += 1.0;
        }
        let states = gauges(["state"], states.iter().map(|(state, n)| ([state.as_str()], *n)));
        registry.register("nodes", "Nodes by state", states);
        let running = ConstGauge::new(nodes.iter().map(|node| node.attempts as i64).sum::<i64>());
        registry.register("attempts_running", "Attempts that hold room on a node", running);

        let mut text = String::new();
        encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

/// The values are names, which have no character that a label would have to escape.
fn gauges<'a, const N: usize>(
    labels: [&'static str; N],
    rows: impl Iterator<Item = ([&'a str; N], f64)>,
) -> Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>> {
    let family = Family::<Vec<_>, Gauge<f64, AtomicU64>>::default();
    for (values, value) in rows {
        family
            .get_or_create(&labels.into_iter().zip(values.map(str::to_owned)).collect())
            .set(value);
    }
    family
}
