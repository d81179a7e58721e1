//! Where a job's replicas are, as one of them sees it.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
};

use ganger_spec::{ByteBudget, Bytes, Milli, Name, Peer, split_hostname};
use ganger_task_env::{Identity, Resolver};

use crate::{
    container::{Network, PublishedPort},
    node,
    pod::{PodSpec, TaskEntry},
};

/// The host names, addresses and ports of a job's replicas, as one attempt must use them. They
/// differ between the host and a container.
pub struct Addresses<'a> {
    pub spec: &'a PodSpec,
    pub identity: &'a Identity,
    /// The first port of the job's block, if it has one.
    pub first_port: Option<u16>,
    /// Set if the attempt runs in containers.
    pub network: Option<Network>,
}

impl Addresses<'_> {
    /// Replaces references, within what `room` allows.
    pub fn resolver(&self, room: ByteBudget) -> Resolver<'_> {
        Resolver::new(self.identity, self, room)
    }

    /// The variables that give the ports and addresses of the job's tasks.
    pub fn port_variables(&self) -> ganger_spec::Env {
        // A manifest's pod has the environment that it would have upstream.
        let no_tasks = BTreeMap::new();
        let tasks = if self.spec.is_from_manifest { &no_tasks } else { &self.spec.peers.tasks };
        self.resolver(ByteBudget::for_exec()).port_variables(tasks.iter().flat_map(
            |(task, entry)| entry.ports.keys().map(move |port| (task, entry.replicas, port)),
        ))
    }

    pub fn own_address(&self) -> Option<Ipv4Addr> {
        Some(self.network.as_ref()?.address(self.spec.own.address(self.identity.index)?))
    }

    pub fn own_names(&self) -> Vec<String> {
        self.names(&self.identity.peer())
    }

    /// The task's aliases, and every name of every replica that has a fixed address.
    pub fn hosts(&self) -> Vec<(String, Ipv4Addr)> {
        let Some(network) = &self.network else { return Vec::new() };
        let aliases = &self.spec.own.host_aliases;
        let mut hosts = Vec::from_iter(aliases.clone());
        let own_names = self.own_names();
        let own_address = self.own_address();
        let hostname = first_label(&own_names[0]);
        for (task, entry) in &self.spec.peers.tasks {
            for (index, place) in (0..).map_while(|index| Some((index, entry.address(index)?))) {
                let mut names = self.names(&Peer { task: task.clone(), index });
                for label in names.clone().iter().map(|name| first_label(name).to_owned()) {
                    if !names.contains(&label) {
                        names.push(label);
                    }
                }
                // Replicas may share a host name, and each must find itself under it.
                let address = network.address(place);
                let is_own = Some(address) == own_address;
                names.retain(|name| (is_own || name != hostname) && !aliases.contains_key(name));
                hosts.extend(names.into_iter().map(|name| (name, address)));
            }
        }
        hosts
    }

    /// Where this machine reaches the attempt, if it is an instance of a service.
    pub fn service_address(&self) -> Option<SocketAddr> {
        let PodSpec { own, service_port, .. } = self.spec;
        let port = own.port(self.identity.index, service_port.as_ref()?)?;
        Some((Ipv4Addr::LOCALHOST, self.first_port? + port.offset).into())
    }

    /// The attempt's ports that callers on the host need.
    pub fn published(&self) -> Vec<PublishedPort> {
        let PodSpec { own, peers, service_port, .. } = self.spec;
        if !peers.uses_host && service_port.is_none() {
            return Vec::new();
        }
        let publish = |name| {
            let port = own.port(self.identity.index, name)?;
            let on_host = self.first_port? + port.offset;
            Some(PublishedPort { on_host, inside: port.declared.unwrap_or(on_host) })
        };
        own.ports.keys().filter_map(publish).collect()
    }

    fn entry(&self, task: &Name) -> Option<&TaskEntry> {
        if *task == self.identity.task {
            Some(&self.spec.own)
        } else {
            self.spec.peers.tasks.get(task)
        }
    }

    fn names(&self, peer: &Peer) -> Vec<String> {
        let Some(entry) = self.entry(&peer.task) else {
            return self.identity.hostnames(peer, &[], 1);
        };
        let mut patterns = Vec::new();
        for (name, only) in entry.hostnames.iter().map(|pattern| split_hostname(pattern)) {
            if only.is_none_or(|index| index == peer.index) {
                patterns.push(name.to_owned());
            }
        }
        self.identity.hostnames(peer, &patterns, entry.replicas.into())
    }
}

impl ganger_task_env::Network for Addresses<'_> {
    fn ip(&self) -> Option<String> {
        Some(self.own_address().unwrap_or(Ipv4Addr::LOCALHOST).to_string())
    }

    fn host(&self, peer: &Peer) -> Option<String> {
        let (Some(runtime), Some(_)) = (&self.spec.runtime, &self.network) else {
            return Some(Ipv4Addr::LOCALHOST.to_string());
        };
        match self.entry(&peer.task) {
            Some(entry) if !entry.contained => Some(runtime.name_of_host().into()),
            _ => self.names(peer).into_iter().next(),
        }
    }

    fn port(&self, peer: &Peer, name: &Name) -> Option<u16> {
        let entry = self.entry(&peer.task)?;
        let port = entry.port(peer.index, name)?;
        match port.declared {
            // Between containers, a port has the number that was declared.
            Some(declared) if entry.contained && self.network.is_some() => Some(declared),
            _ => Some(self.first_port? + port.offset),
        }
    }

    fn alias(&self, name: &str) -> String {
        if self.network.is_some() { name.into() } else { Ipv4Addr::LOCALHOST.to_string() }
    }

    fn machine(&self) -> Option<(Milli, Bytes)> {
        Some((node::cpus(), node::memory()))
    }
}

pub fn first_label(name: &str) -> &str {
    name.split_once('.').map_or(name, |(label, _)| label)
}
