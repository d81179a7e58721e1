//! What an orchestrator does that a machine does not: it adds to requests, chooses nodes by rules of
//! its own, holds a gang's members back and turns starts down.
//!
//! Two labels of a job stand for the rules that the core does not know.

use ganger_core::{AttemptId, NodeInfo, RealSize, Report, Start};
use ganger_spec::{JobSpec, Milli, Name, Resources, TaskSpec};

use super::{Engine, Fact, Held, Phase, Refusal};

/// The orchestrator adds this label's value to the request of each task that states its cpu.
pub const ADDED_CPU: &str = "added_cpu";
/// The orchestrator binds the job's replicas to the last node that has room, whichever is proposed.
pub const ROAMS: &str = "roams";

/// The cpu that a replica requests of an orchestrator, if its task states any.
pub fn real_cpu(job: &JobSpec, task: &TaskSpec) -> Option<u64> {
    let added = job.labels.get(ADDED_CPU).and_then(|text| text.parse::<Milli>().ok());
    Some(task.resources.cpu?.0 + added.unwrap_or_default().0)
}

pub(super) fn requests(start: &Start) -> Resources {
    let task = start.plan.task(start.task);
    let cpu = real_cpu(start.plan.spec(), task).map_or(start.cpu, Milli);
    Resources { cpu: Some(cpu), memory: Some(start.memory), ..task.resources.clone() }
}

fn roams(start: &Start) -> bool {
    start.plan.spec().labels.contains_key(ROAMS)
}

impl Engine {
    pub fn offer_nodes(&mut self) {
        self.can_add_nodes = true;
        self.reports.push(Report::CanAddNodes);
    }

    /// Takes an attempt whose turn has come as far as its terms allow.
    pub(super) fn orchestrate(&mut self, id: AttemptId) {
        let start = self.held[&id].start.clone();
        let placing = start.placing.as_ref().expect("a start on a shared node has terms");
        if !placing.covers(&requests(&start)) {
            return self.held_mut(id).phase = Phase::Oversized;
        }
        let behaviour = (self.behaviour)(&start);
        let chosen = match behaviour.refused {
            Some(refusal) => Err(refusal),
            None => self.choose_node(&start).ok_or(Refusal::AnyNode),
        };
        let node = match chosen {
            Ok(node) => node.clone(),
            Err(refusal) => return self.held_mut(id).phase = Phase::Refused(refusal),
        };
        let held = self.held_mut(id);
        held.is_bound = true;
        held.start.node = node.name.clone();
        held.start.incarnation = node.incarnation;
        self.facts.push(Fact::Bound(self.held[&id].start.clone()));
        self.report_binding(id);
        if placing.awaits_gang.is_some() {
            self.held_mut(id).phase = Phase::AwaitsGang(behaviour);
        } else {
            self.begin(id, behaviour);
        }
    }

    /// Takes a start that is sent again. One that has its node keeps it.
    pub(super) fn take_new_terms(&mut self, start: Start) {
        let id = start.attempt;
        let is_let_go = start.placing.as_ref().is_some_and(|terms| terms.awaits_gang.is_none());
        let held = self.held_mut(id);
        match &held.phase {
            Phase::Oversized => {
                held.start = start;
                self.orchestrate(id);
            }
            Phase::AwaitsGang(behaviour) if is_let_go => {
                let behaviour = behaviour.clone();
                self.begin(id, behaviour);
            }
            _ => return,
        }
        self.report(id);
    }

    /// The proposed node is taken on trust, so that a wrong decision shows. Only a replica that has
    /// roamed there can have taken room without the core's knowledge.
    fn choose_node(&self, start: &Start) -> Option<&NodeInfo> {
        let proposed = &self.nodes[&start.node].info;
        // Taking the last node may never leave room for the rest, so it gives in after a refusal.
        let gives_in = start.placing.as_ref().is_some_and(|placing| placing.was_turned_down);
        if roams(start) && !(gives_in && self.has_room(proposed, start)) {
            let avoided = start.placing.as_ref().map_or(&[][..], |placing| &placing.avoid);
            let placement = &start.plan.task(start.task).placement;
            let mut nodes = self.nodes.values().rev().map(|node| &node.info);
            return nodes.find(|node| {
                let taints = node.shared.as_ref().map_or(&[][..], |shared| &shared.taints);
                self.is_reachable(&node.name)
                    && !avoided.contains(&node.name)
                    && placement.allows(&node.name, &node.labels, taints)
                    && self.has_room(node, start)
            });
        }
        let is_trusted = !self.bound_to(&start.node).any(|held| roams(&held.start));
        (is_trusted || self.has_room(proposed, start)).then_some(proposed)
    }

    /// The attempts that take room on the node.
    pub fn bound_to<'a>(&'a self, node: &'a Name) -> impl Iterator<Item = &'a Held> {
        let is_there = |held: &&Held| held.is_bound && held.start.node == *node;
        self.held.values().filter(is_there).filter(|held| held.phase.is_live())
    }

    fn has_room(&self, node: &NodeInfo, start: &Start) -> bool {
        let outside = node.shared.clone().unwrap_or_default().used;
        let starts = self.bound_to(&node.name).map(|held| &held.start).chain([start]);
        let used = starts.fold(outside, |sum, start| sum.plus(&requests(start), 1));
        let has_enough = |(name, used)| node.named.get(name).unwrap_or(&Milli(0)) >= used;
        used.cpu.unwrap_or_default() <= node.cpu
            && used.memory.unwrap_or_default() <= node.memory
            && used.named.iter().all(has_enough)
    }

    pub(super) fn report_size(&mut self, attempt: AttemptId) {
        let start = &self.held[&attempt].start;
        let Start { job, task, cpu, memory, .. } = *start;
        let size = RealSize { cpu, memory, requests: requests(start), tolerate: Vec::new() };
        self.reports.push(Report::Sized { job, task, attempt: Some(attempt), size: size.into() });
    }

    fn report_binding(&mut self, attempt: AttemptId) {
        let Start { ref node, incarnation, .. } = self.held[&attempt].start;
        self.reports.push(Report::Bound { attempt, node: node.clone(), incarnation });
    }

    /// An orchestrator knows where its attempts are bound, even if their nodes are out of reach.
    pub(super) fn repeat_bindings(&mut self) {
        if self.can_add_nodes {
            self.reports.push(Report::CanAddNodes);
        }
        for id in self.select(|held| held.is_bound) {
            self.report_binding(id);
        }
    }

    fn held_mut(&mut self, id: AttemptId) -> &mut Held {
        self.held.get_mut(&id).expect("a known attempt")
    }
}
