//! What the manifest readers and the Kubernetes engine both need to know of Kubernetes: its rules
//! for names and quantities, and the parts of a job that only a cluster can use.
//!
//! Ganger's own fields have types. The objects and the pod are the user's templates, which pass
//! through to the cluster, so they stay JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Bytes, Milli, Name, Resources};

/// The longest DNS label, which bounds the names of namespaces, containers and hosts.
pub const DNS_LABEL_BYTES: usize = 63;

/// The resource that stands for a job's `gpu` on a cluster.
pub const GPU: &str = "nvidia.com/gpu";

/// What the Kubernetes engine makes for a job as a whole, and the manifest that it came from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubernetesJob {
    #[serde(rename = "apiVersion", skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The name of the manifest, from which the names of its objects are made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The engine fills this in when it admits the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The objects to make once for the job, such as Services and ConfigMaps.
    pub objects: Vec<Value>,
    /// An owner reference to the object in the cluster that the job stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Value>,
    /// Which of its owner's jobs this is, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
    /// A checksum of the owner's spec, by which the operator notices an edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<u32>,
    /// The same checksum without the numbers of replicas, by which the operator knows a resize.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest_without_sizes: Option<u32>,
    /// The owner may change the number of a task's replicas while the job runs, down to zero.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resizable: bool,
    /// In a job that `convert` printed, the references that only the cluster can resolve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unresolved: Vec<String>,
}

/// What the Kubernetes engine makes of each replica of a task.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubernetesTask {
    /// The objects to make for each replica.
    pub objects: Vec<Value>,
    /// The pod, which takes the place of the fields that describe the task's processes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Value>,
    /// More labels for the pod of replica 0.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub labels_of_first: Map<String, Value>,
    /// The label that tells each pod the number of its partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_label: Option<String>,
    /// The kubelet starts a container again within its pod, in place of the task's `retries`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_in_place: Option<RestartInPlace>,
}

/// Which of a pod's containers the kubelet starts again, and how often.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestartInPlace {
    /// One that has succeeded starts again too, as under `restartPolicy: Always`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_success: bool,
    /// An attempt fails with the restart that brings those of all the task's pods to this number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// The limit is for the pods of all the job's tasks that have it, and the job fails with it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub limit_is_for_job: bool,
}

/// Whether the text can be one part of a host name.
pub fn is_dns_label(text: &str) -> bool {
    has_dns_label_syntax(text) && text.len() <= DNS_LABEL_BYTES
}

/// Whether the text would be a DNS label if those could have any length.
pub fn has_dns_label_syntax(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(is_allowed) && text.trim_matches('-') == text
}

/// An amount as Kubernetes writes it, such as `500m` or `4Gi`. It is held in billionths, rounded up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// Quantities of resources, by the names that Kubernetes has for them.
pub type Amounts = BTreeMap<String, Quantity>;

impl Quantity {
    pub const ONE: Self = Self(1_000_000_000);
    pub const MILLI: Self = Self(1_000_000);

    /// An error is worded to follow the text that it is about.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "is not a quantity, such as `500m`, `2` or `4Gi`";
        if text.starts_with('-') {
            return Err("cannot be negative");
        }
        let text = text.strip_prefix('+').unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, suffix) = text.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| MALFORMED)?;

        let position = |known: &[&str]| known.iter().position(|unit| *unit == suffix);
        let binary = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
        let decimal = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
        let exponent = suffix.strip_prefix(['e', 'E']).and_then(|power| power.parse::<i32>().ok());
        let (twos, tens) = match (binary, decimal, exponent) {
            (Some(power), ..) => (10 * power, 9),
            (_, Some(power), _) => (0, 3 * power as i64),
            (.., Some(exponent)) => (0, 9 + i64::from(exponent)),
            _ => return Err(MALFORMED),
        };
        let tens = tens - fraction.len() as i64;
        let scale = 10u128.saturating_pow(tens.unsigned_abs().min(40) as u32);
        let scaled = digits.saturating_mul(1 << twos);
        Ok(Self(if tens < 0 { scaled.div_ceil(scale) } else { scaled.saturating_mul(scale) }))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// How many of `unit` it takes to cover this quantity.
    pub fn in_units_of(self, unit: Self) -> u64 {
        self.0.div_ceil(unit.0.max(1)).try_into().unwrap_or(u64::MAX)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn is_whole(self) -> bool {
        self.0.is_multiple_of(Self::ONE.0)
    }

    pub fn bytes(self) -> Bytes {
        Bytes(self.in_units_of(Self::ONE)).min(Bytes::MAX)
    }

    pub fn milli(self) -> Milli {
        Milli(self.in_units_of(Self::MILLI)).min(Milli::MAX)
    }
}

/// Whether Ganger hands the resource out. It does not count disk space, huge pages or pods.
pub fn is_counted(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory") || resource.contains('/')
}

/// The resources that a node or a pod lists, by name and quantity. What cannot be read is left out.
pub fn resources_in<'a>(listed: impl IntoIterator<Item = (&'a str, &'a str)>) -> Resources {
    let read = |(name, text): (&str, &str)| Some((name.to_owned(), Quantity::parse(text).ok()?));
    resources(&listed.into_iter().filter_map(read).collect())
}

/// The amounts that Ganger counts, in its own terms.
pub fn resources(amounts: &Amounts) -> Resources {
    let mut resources = Resources::default();
    for (name, amount) in amounts.iter().filter(|(name, _)| is_counted(name)) {
        match name.as_str() {
            "cpu" => resources.cpu = Some(amount.milli()),
            "memory" => resources.memory = Some(amount.bytes()),
            GPU => resources.gpu = Some(amount.milli()),
            _ => {
                resources.named.insert(Name::resembling(name), amount.milli());
            }
        }
    }
    resources
}
