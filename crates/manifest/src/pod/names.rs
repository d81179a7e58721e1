//! The names that a cluster's DNS has for a pod.

use ganger_spec::{Reference, limits};

use super::Pod;
use crate::{
    service::{Selected, Service},
    text::{Piece, Text},
};

/// Every way to write a name from within its namespace, the shortest first.
pub(super) fn dns_forms(name: &str, namespace: &str) -> [String; 4] {
    let within = format!("{name}.{namespace}");
    [name.into(), within.clone(), format!("{within}.svc"), format!("{within}.svc.cluster.local")]
}

impl Pod<'_> {
    /// Gives it the names under which a cluster's DNS finds `name`. Peers are told the short
    /// one, or with `is_qualified` the one that ends in `.svc`.
    pub fn publish(&mut self, name: &str, namespace: &str, is_qualified: bool) {
        let mut names = dns_forms(name, namespace);
        names[..=2].rotate_right(is_qualified.into());
        self.task.hostnames.extend(names.clone());
        self.published.extend(names);
    }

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

    /// What `$HOSTNAME` holds in its containers.
    pub(super) fn hostname(&self) -> &str {
        let first = self.task.hostnames.first().map_or(self.name(), String::as_str);
        self.setting("hostname").unwrap_or(first.split('.').next().unwrap_or(first))
    }

    /// `None` if no replica has the label with that value.
    pub fn replicas_with_label(&self, key: &str, value: &str) -> Option<Selected> {
        let own = self.metadata["labels"][key].as_str()?;
        if own == value {
            return Some(Selected::All);
        }
        let own = Text::parse(own);
        let [Piece::Reference(Reference::Index { plus })] = own.pieces() else { return None };
        let index = value.parse::<u32>().ok()?.checked_sub(*plus)?;
        (index < self.replicas).then_some(Selected::Only(index))
    }
}
