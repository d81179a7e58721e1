//! The Service in front of a service's instances, and what their pods need to stand behind it.

use ganger_spec::{
    JobId, Name, Span,
    kubernetes::{DNS_LABEL_BYTES, is_dns_label},
};
use serde_json::{Value, json};

use super::list;
use crate::marks::{self, dns_label};

/// From a pod's deletion to its stop signal, in which the nodes cease to send it requests.
pub const DRAIN: Span = Span::secs(2);
const WEB_PORT: u16 = 80;

pub struct Front<'a> {
    pub installation: &'a str,
    pub id: JobId,
    pub name: &'a Name,
    pub ports: Vec<(&'a Name, u16)>,
}

/// The Service finds ports by position, so that revisions with other numbers can serve together.
fn target(position: usize) -> String {
    format!("port-{position}")
}

impl Front<'_> {
    pub fn service(&self) -> Value {
        let named = self.ports.iter().enumerate().map(|(at, (name, it))| (name.as_str(), *it, at));
        let mut ports: Vec<Value> = Vec::new();
        for (name, number, position) in named.chain([("", WEB_PORT, 0)]) {
            if ports.iter().all(|port| port["port"] != number) {
                let name = if is_dns_label(name) { name.into() } else { format!("tcp-{number}") };
                ports.push(json!({"name": name, "port": number, "targetPort": target(position)}));
            }
        }
        let labels = json!({marks::INSTALLATION: self.installation, marks::SERVICE: self.id});
        json!({
            "metadata": {"name": self.service_name(), "labels": labels},
            "spec": {"selector": labels, "ports": ports},
        })
    }

    /// Unlike other names, a Service's begins with a letter.
    fn service_name(&self) -> String {
        match dns_label(self.name.as_str(), DNS_LABEL_BYTES) {
            name if name.starts_with(|c: char| c.is_ascii_lowercase()) => name,
            name => dns_label(&format!("service-{name}"), DNS_LABEL_BYTES),
        }
    }

    pub fn enlist(&self, pod: &mut Value) {
        pod["metadata"]["labels"][marks::SERVICE] = json!(self.id);
        let (spec, drain) = (&mut pod["spec"], DRAIN.as_secs_f64() as u64);
        // The pause counts against the grace.
        let grace = &mut spec["terminationGracePeriodSeconds"];
        *grace = grace.as_u64().unwrap_or(30).saturating_add(drain).into();
        for (place, container) in list(&mut spec["containers"]).iter_mut().enumerate() {
            if container["lifecycle"].is_null() {
                container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": drain}}});
            }
            for (position, (_, number)) in self.ports.iter().enumerate().filter(|_| place == 0) {
                let port = json!({"name": target(position), "containerPort": number});
                list(&mut container["ports"]).push(port);
            }
        }
    }
}
