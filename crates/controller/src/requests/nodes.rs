//! Requests about nodes.

use ganger_api::{self as api, Error};
use ganger_core::{NodeCommand, Time};
use ganger_spec::Name;
use ganger_store::Store;

use crate::{controller::Controller, error::no_such, view::cluster};

impl<S: Store> Controller<S> {
    pub fn nodes(&self) -> Vec<api::Node> {
        self.core.nodes().into_iter().map(cluster::node).collect()
    }

    pub fn node(&self, name: &Name) -> Result<api::Node, Error> {
        let found = self.core.nodes().into_iter().find(|node| node.name == *name);
        found.map(cluster::node).ok_or_else(|| self.no_such_node(name))
    }

    pub fn node_command(
        &mut self,
        now: Time,
        name: &Name,
        command: NodeCommand,
    ) -> Result<(), Error> {
        if self.core.node_command(now, name, command) {
            return Ok(());
        }
        Err(self.no_such_node(name))
    }

    /// What is reserved now, as a sample that holds from `since` on.
    pub fn load(&self, since: Time) -> api::Load {
        cluster::load(&self.core, since)
    }

    fn no_such_node(&self, name: &Name) -> Error {
        no_such("node", name, self.core.nodes().iter().map(|node| &node.name))
    }
}
