//! What operators order for nodes, and what a node's deadlines mean for its work.

use ganger_spec::Name;

use crate::{
    Allocation, Amounts, Change, Core, EventKind, NodeCommand, NodeRecord, NodeStatus, StopCause,
    Time, machine::timers::Owner,
};

impl Core {
    pub fn nodes(&self) -> Vec<NodeStatus> {
        self.cluster().statuses()
    }

    /// Whether at least two nodes, and a fifth of them all, are out of reach.
    pub fn has_lost_many_nodes(&self) -> bool {
        self.cluster().has_lost_many_nodes()
    }

    /// What all nodes have together, and how much of it is taken.
    pub fn resources(&self) -> (Amounts, Amounts) {
        self.cluster().resources()
    }

    /// Carries out an operator's order. Returns whether there is such a node.
    pub fn node_command(&mut self, now: Time, name: &Name, command: NodeCommand) -> bool {
        self.now = now;
        let Some(cordon) = self.cluster().cordon_after(name, command, now) else { return false };
        self.set_cordon(name, cordon);
        true
    }

    fn set_cordon(&mut self, name: &Name, cordon: Option<NodeRecord>) {
        self.scheduler.set_cordon(name, cordon, self.now);
        self.output.changes.push(Change::Node(name.clone(), cordon));
        self.time_node(name);
    }

    pub(crate) fn finish_drains(&mut self) {
        for name in self.scheduler.drained_nodes() {
            self.set_cordon(&name, Some(NodeRecord::default()));
        }
    }

    pub(crate) fn time_node(&mut self, name: &Name) {
        self.timers.set(Owner::Node(name.clone()), self.cluster().deadline(name));
    }

    pub(crate) fn time_all_nodes(&mut self) {
        let names: Vec<_> = self.cluster().names().cloned().collect();
        for name in &names {
            self.time_node(name);
        }
    }

    pub(crate) fn node_deadline_passed(&mut self, name: &Name) {
        let fate = self.scheduler.node_deadline_passed(name, self.now);
        self.time_node(name);
        if fate.is_lost {
            self.write_off_node(name);
        }
        if fate.must_empty {
            self.empty_node(name);
        }
        self.revisit_holds();
    }

    pub(crate) fn empty_node(&mut self, name: &Name) {
        for id in self.cluster().allocations_on(name) {
            let allocation = &*self.allocations[&id];
            if allocation.live().next().is_some() && !allocation.is_leaving() {
                let Allocation { job, task, .. } = *allocation;
                self.emit(job, Some(task), EventKind::Drained { node: name.clone() });
                self.stop_unit(&self.scheduler.unit_of(id), StopCause::Drained);
            }
        }
    }
}
