//! Which of a job's helpers never run at the same time.

use ganger_spec::{Graph, TaskIx};

/// Splits the helpers into stages, such that each helper waits for the end of all in earlier
/// stages. A job needs room for one stage at a time. `helpers` are in rising order.
pub(super) fn stages(graph: &Graph, task_count: usize, helpers: &[TaskIx]) -> Vec<Vec<TaskIx>> {
    match helpers.len() {
        0 => return Vec::new(),
        2..=64 => {}
        // A set of helpers is a word of bits, so more than fit in one are a single stage.
        _ => return vec![helpers.to_vec()],
    }
    let bit = |task: &TaskIx| helpers.binary_search(task).map_or(0, |position| 1u64 << position);

    // Each task's entry is the set of helpers whose end it waits for.
    let mut waits_for = vec![0u64; task_count];
    for task in graph.order() {
        for edge in graph.needs(*task).iter().filter(|edge| !edge.any) {
            let ended = if edge.condition.runs_alongside() { 0 } else { bit(&edge.task) };
            waits_for[task.at()] |= waits_for[edge.task.at()] | ended;
        }
    }

    let mut ordered = helpers.to_vec();
    ordered.sort_by_key(|task| waits_for[task.at()].count_ones());
    let mut stages = Vec::new();
    let mut stage = Vec::new();
    let mut earlier = 0;
    for (position, task) in ordered.iter().enumerate() {
        let rest = &ordered[position..];
        if position > 0 && rest.iter().all(|later| waits_for[later.at()] & earlier == earlier) {
            stages.push(std::mem::take(&mut stage));
        }
        earlier |= bit(task);
        stage.push(*task);
    }
    stages.push(stage);
    stages
}
