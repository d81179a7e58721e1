//! Which of a job's servers never run at the same time.

use ganger_spec::{Graph, JobSpec, TaskIx};

/// Splits the servers into stages, such that each waits for the end of all in earlier stages.
/// A job needs room for one stage at a time.
pub(crate) fn stages(spec: &JobSpec, graph: &Graph, servers: &[TaskIx]) -> Vec<Vec<TaskIx>> {
    if !(2..=64).contains(&servers.len()) {
        return vec![servers.to_vec()];
    }
    let bit = |task: &TaskIx| servers.binary_search(task).map_or(0, |at| 1u64 << at);
    // For each task, the servers whose end it waits for.
    let mut behind = vec![0u64; spec.tasks.len()];
    for task in graph.order() {
        for edge in graph.needs(*task).iter().filter(|edge| !edge.any) {
            let ended = if edge.condition.runs_alongside() { 0 } else { bit(&edge.task) };
            behind[task.at()] |= behind[edge.task.at()] | ended;
        }
    }
    let mut rest = servers.to_vec();
    rest.sort_by_key(|task| behind[task.at()].count_ones());
    let (mut stages, mut earlier) = (vec![Vec::new()], 0);
    for (at, task) in rest.iter().enumerate() {
        if at > 0 && rest[at..].iter().all(|later| behind[later.at()] & earlier == earlier) {
            stages.push(Vec::new());
        }
        earlier |= bit(task);
        stages.last_mut().into_iter().for_each(|stage| stage.push(*task));
    }
    stages
}
