//! A Service, as far as it gives names to a job's pods.

use std::collections::BTreeMap;

use ganger_spec::{Port, kubernetes::is_dns_label, limits};
use serde_json::Value;

use super::{
    Pod,
    names::{Selected, dns_forms},
};
use crate::text::plain;

/// A Service among the manifests, or one that a kind makes for its job.
#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    /// The Service's short name is its job's too, so a text that has the word hardly means the
    /// Service.
    pub is_named_after_job: bool,
    selector: BTreeMap<String, String>,
    /// A headless Service has none, because its callers reach the pods' own ports.
    ports: Vec<ServicePort>,
}

/// A port of a Service, and the pods' port that it leads to.
#[derive(Debug, Clone)]
pub struct ServicePort {
    pub name: Option<String>,
    pub number: u16,
    target: Port,
}

impl Service {
    /// `None` for one that selects no pods, or that a cluster would refuse.
    pub fn read(object: &Value) -> Option<Self> {
        let name = object["metadata"]["name"].as_str()?;
        let spec = &object["spec"];
        let pairs = spec["selector"].as_object()?.iter();
        let selector: BTreeMap<_, _> = pairs
            .map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect::<Option<_>>()?;
        let is_name = is_dns_label(plain(name).trim_end_matches('-'));
        if selector.is_empty() || !is_name || spec["type"] == "ExternalName" {
            return None;
        }
        let is_headless = spec["clusterIP"] == "None";
        let listed = if is_headless { None } else { spec["ports"].as_array() };
        let ports = listed.into_iter().flatten().take(limits::LIST);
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
        let as_number =
            |value: &Value| u16::try_from(value.as_u64()?).ok().filter(|number| *number > 0);
        let number = as_number(&port["port"])?;
        let target = match &port["targetPort"] {
            Value::String(name) => name.parse().ok()?,
            other => Port::Number(as_number(other).unwrap_or(number)),
        };
        Some(Self { name: port["name"].as_str().map(str::to_owned), number, target })
    }
}

impl Pod<'_> {
    /// Adds the names that do not depend on its kind: its own, and those of Services.
    pub fn complete_names(&mut self, services: &[Service], namespace: &str) {
        if self.task.hostnames.is_empty() {
            self.task.hostnames.push(self.setting("hostname").unwrap_or(self.name()).into());
        }
        if let Some((host, domain)) = self.setting("hostname").zip(self.setting("subdomain")) {
            let name = format!("{host}.{domain}");
            if !self.published.contains(&name) {
                self.publish(&name, namespace, false);
            }
        }
        for service in services {
            let suffix = match service.selects(self) {
                Some(Selected::All) => String::new(),
                Some(Selected::Only(index)) => format!("@{index}"),
                None => continue,
            };
            for name in dns_forms(&service.name, namespace).map(|name| name + &suffix) {
                if self.task.hostnames.len() == limits::LIST {
                    let most = limits::LIST;
                    return self.template.warn_off_cluster(format!(
                        "has only the first {most} of the names that Services give it"
                    ));
                }
                if !self.task.hostnames.contains(&name) {
                    self.task.hostnames.push(name);
                }
            }
        }
    }
}
