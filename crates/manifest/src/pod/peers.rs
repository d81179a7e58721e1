//! What each name of a job's pods leads to.

use std::collections::HashMap;

use ganger_spec::{Name, Peer, Reference, limits};

use super::{
    Pod,
    names::{Selected, dns_forms},
    service::{Service, ServicePort},
};
use crate::text::Text;

/// An index of every name by which a job's pods can reach each other.
pub struct Peers<'p> {
    /// The pods by each of their own names, which still hold their `$(@index)`.
    by_host: HashMap<&'p str, &'p Pod<'p>>,
    by_task: HashMap<&'p Name, &'p Pod<'p>>,
    services: Vec<Route<'p>>,
    /// Positions in `services`, by each form of their names.
    by_service: HashMap<String, usize>,
}

/// A Service that selects some of the pods, and where it leads.
pub struct Route<'p> {
    pub service: &'p Service,
    /// Each of the Service's ports, with the number that it leads to.
    pub ports: Vec<(&'p ServicePort, u16)>,
    /// The replica that the Service leads to, if there is only one.
    only: Option<Peer>,
}

impl<'p> Peers<'p> {
    pub fn among(pods: &'p [Pod<'p>], services: &'p [Service], namespace: &str) -> Self {
        // A task that only hosts another's processes does not exist on the host.
        let running = || pods.iter().filter(|pod| pod.task.hosts_for.is_none() && pod.replicas > 0);
        let named = running().flat_map(|pod| pod.published.iter().map(move |name| (&**name, pod)));
        let route = |service: &'p Service| {
            let mut selected = running().filter_map(|pod| Some((pod, service.selects(pod)?)));
            let (pod, replicas) = selected.next()?;
            let index = match replicas {
                Selected::Only(index) => Some(index),
                Selected::All => (pod.replicas == 1).then_some(0),
            };
            let only = match index {
                Some(index) if selected.next().is_none() => {
                    Some(Peer { task: pod.task_name.clone(), index })
                }
                _ => None,
            };
            Some(Route { service, ports: service.ports_in(pod), only })
        };
        let services: Vec<_> = services.iter().filter_map(route).collect();
        let mut by_service = HashMap::new();
        for (position, route) in services.iter().enumerate() {
            by_service
                .extend(dns_forms(&route.service.name, namespace).map(|name| (name, position)));
        }
        let by_task = pods.iter().map(|pod| (&pod.task_name, pod)).collect();
        Self { by_host: named.collect(), by_task, services, by_service }
    }

    pub fn is_empty(&self) -> bool {
        self.by_host.is_empty() && self.services.is_empty()
    }

    /// `None` unless a container of the task declares that port, and then the port's name if it has
    /// one.
    pub fn declared_port(&self, task: &Name, number: u16) -> Option<Option<&'p str>> {
        self.by_task.get(task)?.ports().find(|(_, port)| *port == number).map(|(name, _)| name)
    }

    pub fn service(&self, name: &str) -> Option<&Route<'p>> {
        self.by_service.get(name).map(|position| &self.services[*position])
    }

    /// The one replica that the name leads to.
    pub fn replica(&self, name: &str) -> Option<Peer> {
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
    pub fn service_variables(&self) -> Vec<(String, Text)> {
        let upper_snake = |name: &str| name.to_uppercase().replace('-', "_");
        let mut variables = Vec::new();
        for Route { service: Service { name, .. }, ports, .. } in &self.services {
            if name.contains(Reference::OPENING) {
                continue;
            }
            let Some((_, first)) = ports.first() else { continue };
            let prefix = format!("{}_SERVICE", upper_snake(name));
            variables.push((format!("{prefix}_HOST"), Reference::Alias(name.clone()).to_string()));
            variables.push((format!("{prefix}_PORT"), first.to_string()));
            for (port, target) in ports {
                if let Some(name) = &port.name {
                    variables
                        .push((format!("{prefix}_PORT_{}", upper_snake(name)), target.to_string()));
                }
            }
        }
        variables.into_iter().map(|(name, value)| (name, Text::parse(&value))).collect()
    }
}
