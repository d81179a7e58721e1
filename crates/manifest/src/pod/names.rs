//! The names that a cluster's DNS has for a pod.

use ganger_spec::Reference;

use super::Pod;
use crate::text::{Piece, Text};

/// The replicas of one task that a selector matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selected {
    All,
    Only(u32),
}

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
        if is_qualified {
            names[..=2].rotate_right(1);
        }
        self.task.hostnames.extend(names.clone());
        self.published.extend(names);
    }

    /// What `$HOSTNAME` holds in its containers.
    pub fn hostname(&self) -> &str {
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
