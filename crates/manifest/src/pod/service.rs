//! A Service, as far as it gives names to a job's pods.

use std::collections::BTreeMap;

use ganger_spec::{Port, kubernetes::is_dns_label};
use serde_json::Value;

use crate::{pod::Pod, text::plain};

#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    /// Its short name is its job's too, so a text that has the word hardly means the Service.
    pub is_named_after_job: bool,
    selector: BTreeMap<String, String>,
    /// Empty for a headless one, whose callers reach the pods' own ports.
    ports: Vec<ServicePort>,
}

#[derive(Debug, Clone)]
pub struct ServicePort {
    pub name: Option<String>,
    pub number: u16,
    target: Port,
}

/// The replicas of one task that a Service leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selected {
    All,
    Only(u32),
}

impl Service {
    /// `None` for one that selects no pods, or that a cluster would refuse.
    pub fn read(object: &Value) -> Option<Self> {
        let (name, spec) = (object["metadata"]["name"].as_str()?, &object["spec"]);
        let pairs = spec["selector"].as_object()?.iter();
        let selector: BTreeMap<_, _> = pairs
            .map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect::<Option<_>>()?;
        let is_name = is_dns_label(plain(name).trim_end_matches('-'));
        if selector.is_empty() || !is_name || spec["type"] == "ExternalName" {
            return None;
        }
        let listed = spec["ports"].as_array().filter(|_| spec["clusterIP"] != "None");
        let ports = listed.into_iter().flatten().take(ganger_spec::limits::LIST);
        let ports = ports.filter_map(ServicePort::read).collect();
        Some(Self { name: name.into(), is_named_after_job: false, selector, ports })
    }

    pub fn selects(&self, pod: &Pod) -> Option<Selected> {
        // A pod that lacks every port that is asked for by name is no endpoint.
        if !self.ports.is_empty() && self.ports_in(pod).is_empty() {
            return None;
        }
        let mut selected = Selected::All;
        for (key, value) in &self.selector {
            match (selected, pod.replicas_with_label(key, value)?) {
                (_, Selected::All) => {}
                (Selected::All, one) => selected = one,
                (one, other) if one == other => {}
                _ => return None,
            }
        }
        Some(selected)
    }

    /// Whether it selects pods that have these labels.
    pub fn matches(&self, labels: &Value) -> bool {
        self.selector.iter().all(|(key, value)| labels[key] == *value)
    }

    pub fn changes_ports(&self) -> bool {
        self.ports.iter().any(|port| port.target != Port::Number(port.number))
    }

    /// Each of its ports, with the number that it leads to in that pod.
    pub fn ports_in(&self, pod: &Pod) -> Vec<(&ServicePort, u16)> {
        let target = |port: &ServicePort| match &port.target {
            Port::Number(number) => Some(*number),
            Port::Named(name) => pod.named_port(name.as_str()),
        };
        self.ports.iter().filter_map(|port| Some((port, target(port)?))).collect()
    }
}

impl ServicePort {
    fn read(port: &Value) -> Option<Self> {
        let as_number = |value: &Value| u16::try_from(value.as_u64()?).ok().filter(|it| *it > 0);
        let number = as_number(&port["port"])?;
        let target = match &port["targetPort"] {
            Value::String(name) => name.parse().ok()?,
            other => Port::Number(as_number(other).unwrap_or(number)),
        };
        Some(Self { name: port["name"].as_str().map(str::to_owned), number, target })
    }
}
