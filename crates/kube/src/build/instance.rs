//! An instance of a service: the Kubernetes Service that leads to it, and what its pod needs in
//! order to be behind that.

use ganger_spec::{
    JobId, Name, Span,
    kubernetes::{DNS_LABEL_BYTES, is_dns_label},
};
use serde_json::{Value, json};

use super::list;
use crate::metadata::{self, dns_label};

/// The time from a pod's deletion to its stop signal, in which the nodes cease to send it requests.
pub const DRAIN: Span = Span::secs(2);
const WEB_PORT: u16 = 80;

/// A job that is an instance of a service.
pub struct Instance<'a> {
    pub installation: &'a str,
    pub service_id: JobId,
    /// The name of the service.
    pub name: &'a Name,
    pub ports: Vec<(&'a Name, u16)>,
}

/// The Service finds ports by position, so that revisions with other numbers can serve together.
fn target_port(position: usize) -> String {
    format!("port-{position}")
}

impl Instance<'_> {
    pub fn service(&self) -> Value {
        let named =
            self.ports.iter().enumerate().map(|(at, (name, number))| (name.as_str(), *number, at));
        let mut ports: Vec<Value> = Vec::new();
        for (name, number, position) in named.chain([("", WEB_PORT, 0)]) {
            if ports.iter().all(|port| port["port"] != number) {
                let name = if is_dns_label(name) { name.into() } else { format!("tcp-{number}") };
                ports.push(
                    json!({"name": name, "port": number, "targetPort": target_port(position)}),
                );
            }
        }
        let labels =
            json!({metadata::INSTALLATION: self.installation, metadata::SERVICE: self.service_id});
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

    /// Gives the pod the label and the ports that the Service looks for, and time to drain.
    pub fn add_to_service(&self, pod: &mut Value) {
        pod["metadata"]["labels"][metadata::SERVICE] = json!(self.service_id);
        let spec = &mut pod["spec"];
        let drain = DRAIN.as_secs_f64() as u64;
        // The pause counts against the grace.
        let grace = &mut spec["terminationGracePeriodSeconds"];
        *grace = grace.as_u64().unwrap_or(30).saturating_add(drain).into();
        let containers = list(&mut spec["containers"]);
        for container in containers.iter_mut() {
            if container["lifecycle"].is_null() {
                container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": drain}}});
            }
        }
        if let Some(first) = containers.first_mut() {
            for (position, (_, number)) in self.ports.iter().enumerate() {
                let port = json!({"name": target_port(position), "containerPort": number});
                list(&mut first["ports"]).push(port);
            }
        }
    }
}
