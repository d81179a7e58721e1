//! The dependencies between a job's tasks, by position rather than by name.

use serde::{Deserialize, Serialize};

use crate::{Condition, JobSpec};

/// A task's position in its job.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct TaskIx(pub u32);

impl TaskIx {
    pub fn at(self) -> usize {
        self.0 as usize
    }
}

/// One dependency, seen from one of its ends; `task` is the other end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    pub task: TaskIx,
    pub condition: Condition,
    /// Whether the dependency is from `after_any` rather than `after`.
    pub any: bool,
}

/// The dependencies between a job's tasks, in both directions, with an order in which the tasks can
/// run. A graph may have cycles; validation uses it to find them.
#[derive(Debug, Clone, PartialEq)]
pub struct Graph {
    /// Each task's edges, by its position. Both lists are empty if there is no edge at all, as in
    /// most jobs.
    needs: Box<[Vec<Edge>]>,
    dependants: Box<[Vec<Edge>]>,
    order: Box<[TaskIx]>,
}

impl Graph {
    /// The job's graph, in which a task also needs the success of the one that finds its items.
    /// Names that match no task are left out; validation reports them.
    pub fn of(job: &JobSpec) -> Self {
        let mut needs = vec![Vec::new(); job.tasks.len()];
        for (position, task) in job.tasks.values().enumerate() {
            for (conditions, any) in [(&task.after, false), (&task.after_any, true)] {
                for (name, &condition) in conditions {
                    let Some(needed) = job.tasks.get_index_of(name) else { continue };
                    needs[position].push(Edge { task: TaskIx(needed as u32), condition, any });
                }
            }
            if let Some(source) = task.source()
                && task.after.get(source) != Some(&Condition::Succeeded)
                && let Some(needed) = job.tasks.get_index_of(source)
            {
                let task = TaskIx(needed as u32);
                needs[position].push(Edge { task, condition: Condition::Succeeded, any: false });
            }
        }
        Self::new(needs)
    }

    /// `needs` has each task's dependencies, at its position.
    pub fn new(needs: Vec<Vec<Edge>>) -> Self {
        if needs.iter().all(Vec::is_empty) {
            let order = (0..needs.len() as u32).map(TaskIx).collect();
            return Self { needs: Box::default(), dependants: Box::default(), order };
        }
        let mut dependants = vec![Vec::new(); needs.len()];
        for (task, edges) in (0..).map(TaskIx).zip(&needs) {
            for edge in edges {
                dependants[edge.task.at()].push(Edge { task, ..*edge });
            }
        }
        let mut unmet: Vec<_> = needs.iter().map(Vec::len).collect();
        let mut order: Vec<_> =
            (0..unmet.len() as u32).map(TaskIx).filter(|task| unmet[task.at()] == 0).collect();
        let mut next = 0;
        while let Some(task) = order.get(next) {
            for edge in &dependants[task.at()] {
                unmet[edge.task.at()] -= 1;
                if unmet[edge.task.at()] == 0 {
                    order.push(edge.task);
                }
            }
            next += 1;
        }
        Self { needs: needs.into(), dependants: dependants.into(), order: order.into() }
    }

    pub fn needs(&self, task: TaskIx) -> &[Edge] {
        self.needs.get(task.at()).map_or(&[], Vec::as_slice)
    }

    pub fn dependants(&self, task: TaskIx) -> &[Edge] {
        self.dependants.get(task.at()).map_or(&[], Vec::as_slice)
    }

    /// The tasks, each after all that it needs. Tasks in or behind a cycle are missing.
    pub fn order(&self) -> &[TaskIx] {
        &self.order
    }

    /// Whether each task is in or behind a cycle, by position.
    pub fn stuck(&self) -> Vec<bool> {
        let mut stuck = vec![true; self.needs.len().max(self.order.len())];
        for task in &self.order {
            stuck[task.at()] = false;
        }
        stuck
    }

    /// Tasks that each wait for the next, the last for the first.
    pub fn cycle(&self) -> Option<Vec<TaskIx>> {
        let stuck = self.stuck();
        let mut task = TaskIx(stuck.iter().position(|stuck| *stuck)? as u32);
        let mut path = Vec::new();
        let mut seen_at = vec![None; stuck.len()];
        loop {
            if let Some(start) = seen_at[task.at()].replace(path.len()) {
                return Some(path.split_off(start));
            }
            path.push(task);
            task = self.needs(task).iter().find(|edge| stuck[edge.task.at()])?.task;
        }
    }
}
