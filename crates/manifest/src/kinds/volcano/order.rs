//! The order that `dependsOn` gives to a Job's tasks and to a JobFlow's steps.

use ganger_spec::{Condition, Edge, Graph, TaskIx};

/// The positions, each after all that it needs; or else the first that is in or behind a cycle.
pub fn in_order(needs: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let edge =
        |at: &usize| Edge { task: TaskIx(*at as u32), condition: Condition::Succeeded, any: false };
    let graph = Graph::new(needs.iter().map(|needed| needed.iter().map(edge).collect()).collect());
    match graph.stuck().iter().position(|is_stuck| *is_stuck) {
        Some(position) => Err(position),
        None => Ok(graph.order().iter().map(|task| task.at()).collect()),
    }
}
