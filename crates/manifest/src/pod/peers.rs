//! What each name of a job's pods leads to.

use std::collections::HashMap;

use ganger_spec::{Name, Peer, Reference, limits};

use super::{Pod, names::dns_forms};
use crate::{
    service::{Selected, Service, ServicePort},
    text::Text,
};

pub struct Peers<'p> {
    /// By each of their own names, with its `$(@index)`.
    by_host: HashMap<&'p str, &'p Pod<'p>>,
    by_task: HashMap<&'p Name, &'p Pod<'p>>,
    services: Vec<Front<'p>>,
    /// Positions in `services`, by each form of their names.
    by_service: HashMap<String, usize>,
}

/// A Service that selects some of the pods.
pub(super) struct Front<'p> {
    pub service: &'p Service,
    /// Each with the number that it leads to.
    pub ports: Vec<(&'p ServicePort, u16)>,
    /// Set if it leads to one replica only.
    only: Option<Peer>,
}

impl<'p> Peers<'p> {
    pub fn among(pods: &'p [Pod<'p>], services: &'p [Service], namespace: &str) -> Self {
        // A task that only hosts another's processes does not exist on the host.
        let running = || pods.iter().filter(|pod| pod.task.hosts_for.is_none());
        let named = running().flat_map(|pod| pod.published.iter().map(move |it| (&**it, pod)));
        let front = |service: &'p Service| {
            let mut selected = running().filter_map(|pod| Some((pod, service.selects(pod)?)));
            let (pod, replicas) = selected.next()?;
            let index = match replicas {
                Selected::Only(index) => Some(index),
                Selected::All => (pod.replicas == 1).then_some(0),
            };
            let index = index.filter(|_| selected.next().is_none());
            let only = index.map(|index| Peer { task: pod.task_name.clone(), index });
            Some(Front { service, ports: service.ports_in(pod), only })
        };
        let services: Vec<_> = services.iter().filter_map(front).collect();
        let mut by_service = HashMap::new();
        for (position, front) in services.iter().enumerate() {
            by_service
                .extend(dns_forms(&front.service.name, namespace).map(|name| (name, position)));
        }
        let by_task = pods.iter().map(|pod| (&pod.task_name, pod)).collect();
        Self { by_host: named.collect(), by_task, services, by_service }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_host.is_empty() && self.services.is_empty()
    }

    /// The name, if any, under which a container of the task declares that port.
    pub(super) fn declared_port(&self, task: &Name, number: u16) -> Option<Option<&'p str>> {
        self.by_task.get(task)?.ports().find(|(_, it)| *it == number).map(|(name, _)| name)
    }

    pub(super) fn service(&self, name: &str) -> Option<&Front<'p>> {
        self.by_service.get(name).map(|position| &self.services[*position])
    }

    /// The one replica that the name leads to.
    pub(super) fn replica(&self, name: &str) -> Option<Peer> {
        if name.len() > limits::HOST_NAME_BYTES {
            return None;
        }
        if let Some(pod) = self.by_host.get(name) {
            return Some(Peer { task: pod.task_name.clone(), index: 0 });
        }
        let numbered = name.match_indices('-').find_map(|(dash, _)| {
            let (before, rest) = name.split_at(dash + 1);
            let (digits, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
            let index = digits.parse().ok().filter(|index: &u32| index.to_string() == digits)?;
            let pod = self.by_host.get(format!("{before}{}{after}", Reference::INDEX).as_str())?;
            (index < pod.replicas).then(|| Peer { task: pod.task_name.clone(), index })
        });
        numbered.or_else(|| self.service(name)?.only.clone())
    }

    /// The variables by which the kubelet tells a container of Services that have an address.
    pub(super) fn service_variables(&self) -> Vec<(String, Text)> {
        let shouted = |name: &str| name.to_uppercase().replace('-', "_");
        let mut variables = Vec::new();
        for Front { service: Service { name, .. }, ports, .. } in &self.services {
            let first = ports.first().filter(|_| !name.contains(Reference::OPENING));
            let Some((_, first)) = first else { continue };
            let prefix = format!("{}_SERVICE", shouted(name));
            variables.push((format!("{prefix}_HOST"), Reference::Alias(name.clone()).to_string()));
            variables.push((format!("{prefix}_PORT"), first.to_string()));
            for (port, target) in ports {
                let named = port.name.as_deref().map(|it| format!("{prefix}_PORT_{}", shouted(it)));
                variables.extend(named.map(|name| (name, target.to_string())));
            }
        }
        variables.into_iter().map(|(name, value)| (name, Text::parse(&value))).collect()
    }
}
