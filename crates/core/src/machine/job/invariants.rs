//! Rebuilds all that a job derives from its records, and compares.

use std::collections::BTreeSet;

use ganger_spec::{Role, TaskIx};

use super::{
    Job, Unsettled,
    awaiting::Awaiting,
    runnable::Runnable,
    task::{Gate, Truth},
};
use crate::{
    Allocation, Counts, ParkedUntil,
    collections::SmallSet,
    invariant::{Checked, same},
    records::Presence,
};

impl Job {
    /// `allocations` are those in which the job has live attempts, in the order of their ids.
    pub(crate) fn check_invariants(&self, allocations: &[&Allocation]) -> Checked {
        let ids = allocations.iter().map(|allocation| allocation.id);
        same("its allocations", Vec::from_iter(self.allocations.iter().copied()), ids.collect())?;
        same("its stale tasks", self.stale.len(), 0)?;

        let mut by_task = vec![Vec::new(); self.tasks.len()];
        for allocation in allocations {
            by_task[allocation.task.at()].push(*allocation);
        }
        for task in self.plan.tasks() {
            self.check_task(task, &by_task[task.at()])
                .map_err(|fault| format!("task {}: {fault}", self.plan.task_name(task)))?;
        }
        self.check_sums()?;

        let awaiting = Awaiting::new(self.awaiting.all().to_vec());
        same("the jobs that it waits for", &*self.awaiting, &awaiting)
    }

    fn check_task(&self, task: TaskIx, allocations: &[&Allocation]) -> Checked {
        let state = &self.tasks[task.at()];
        let mut presence = Presence::default();
        let mut slots = Vec::new();
        for allocation in allocations {
            presence.replace(Presence::default(), allocation.presence());
            slots.push(allocation.slot);
        }
        slots.sort_unstable();
        same("its presence", state.presence, presence)?;
        let attempts = allocations.iter().flat_map(|allocation| allocation.live());
        let surplus = attempts.filter(|attempt| self.is_surplus(task, attempt.index)).count();
        same("its replicas", state.record.replicas, self.plan.replicas(task) + surplus as u32)?;
        same("its slots", state.slots.taken().collect(), slots)?;

        let mut due = SmallSet::Empty;
        let mut delayed = 0;
        for (&index, parked) in state.parked.iter() {
            match parked.until {
                ParkedUntil::Room => due.insert(index),
                ParkedUntil::Time(_) => delayed += 1,
                ParkedUntil::Forever
                | ParkedUntil::Restart { .. }
                | ParkedUntil::GivenUp
                | ParkedUntil::Removed => {}
            }
        }
        same("its due replicas", &state.due, &due)?;
        same("its delayed replicas", state.delayed, delayed)?;

        let needs = self.plan.graph.needs(task);
        let mut gate = Gate::new(needs);
        for edge in needs {
            let truth = self.tasks[edge.task.at()].derived.truths[edge.condition as usize];
            gate.shift(edge.any, Truth::NotYet, truth);
        }
        self.check_statuses(task)?;
        same("its gate", *state.gate, gate)?;
        same("its derived state", state.derived, self.derive_task(task))
    }

    /// Checks what the job keeps of all its tasks together.
    fn check_sums(&self) -> Checked {
        let mut counts = Counts::default();
        let mut runnable = Runnable::default();
        let mut backoffs = BTreeSet::new();
        let mut unsettled = [0; 3];
        let mut by_shape = vec![Unsettled::default(); self.plan.shapes().len()];
        for (task, state) in self.plan.tasks().zip(&self.tasks) {
            counts.replace(Counts::default(), state.derived.counts);
            runnable.set(self.plan.group(task), state.path, task, state.derived.runnable);
            for (&index, parked) in state.parked.iter() {
                if let ParkedUntil::Time(time) = parked.until {
                    backoffs.insert((time, task, index));
                }
            }
            if !state.derived.settled {
                let lowered = self.plan.lowered(task);
                unsettled[lowered.role as usize] += 1;
                by_shape[lowered.shape.0].tasks += 1;
                by_shape[lowered.shape.0].workers +=
                    u32::from(lowered.role == Role::Main && !lowered.is_helper);
            }
        }
        same("its counts", self.record.run.counts, counts)?;
        same("its runnable tasks", &self.runnable, &runnable)?;
        same("its backoffs", &*self.backoffs, &backoffs)?;
        same("its unsettled tasks by role", self.unsettled, unsettled)?;
        same("its unsettled tasks by shape", &self.unsettled_by_shape[..], &by_shape)
    }
}
