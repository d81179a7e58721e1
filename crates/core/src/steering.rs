//! What a run's policies and success rules have set in motion, and what that means for its tasks.

use std::ops::Range;

use ganger_spec::{Action, JobSpec, Policy, Span, SuccessRule, TaskIx, Trigger};
use serde::{Deserialize, Serialize};

use crate::{Job, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolicyState {
    pub restarts: u32,
    /// Those that count towards `max_restarts`.
    pub counted_restarts: u32,
    pub(crate) restarting: Vec<Restarting>,
    pub(crate) alarms: Vec<Alarm>,
    /// By success rule; missing ones are empty.
    pub(crate) tallies: Vec<Tally>,
    /// A rule or a policy made the run succeed with work left undone.
    pub(crate) is_satisfied: bool,
    /// A rule is met, and what runs has until then to end by itself.
    pub(crate) lingers_until: Option<Time>,
    /// What befell it, if it was a policy that suspended it.
    pub(crate) suspended_for: Option<String>,
}

/// Replicas that are being stopped in order to run again. Nothing of their tasks starts meanwhile.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restarting {
    /// `None` for the whole job.
    pub task: Option<TaskIx>,
    pub indexes: Range<u32>,
    pub not_before: Option<Time>,
}

/// A policy with `after`, waiting to act.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Alarm {
    pub incident: Incident,
    pub due: Time,
}

/// Something that a policy matched.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub task: TaskIx,
    pub index: Option<u32>,
    pub policy: Policy,
    /// In words, as in `worker[2] exited with code 1`.
    pub what: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub succeeded: u32,
    pub failed: u32,
}

/// What a plan works out once about its policies and success rules.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub has_policies: bool,
    pub revives: bool,
    /// The states that policies watch for.
    pub watched: Vec<(TaskIx, Trigger)>,
    pub goals: Vec<Goal>,
}

/// A success rule, in numbers.
#[derive(Debug)]
pub(crate) struct Goal {
    tasks: Vec<TaskIx>,
    chosen: u32,
    needed: u32,
}

impl Rules {
    pub fn of(spec: &JobSpec) -> Self {
        let has_policies = spec.all_policies().next().is_some();
        let mut watched = Vec::new();
        for (position, task) in (0..).zip(spec.tasks.values()).take_while(|_| has_policies) {
            for trigger in [Trigger::Pending, Trigger::GangShort, Trigger::Overdue] {
                let is_watched = spec.policies_of(task).any(|policy| policy.on == trigger);
                watched.extend(is_watched.then_some((TaskIx(position), trigger)));
            }
        }
        let goals = spec.succeed_when.iter().map(|rule| {
            let tasks = rule.positions(spec).into_iter().map(|at| TaskIx(at as u32)).collect();
            let chosen = rule.chosen(spec) as u32;
            Goal { tasks, chosen, needed: rule.count.unwrap_or(chosen) }
        });
        Self { has_policies, revives: spec.revives_replicas(), watched, goals: goals.collect() }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_policies && self.goals.is_empty()
    }
}

impl PolicyState {
    pub(crate) fn is_idle(&self) -> bool {
        *self == Self::default()
    }

    /// Counts a replica's end in the rules that choose it; a `change` of -1 takes that back.
    pub(crate) fn tally(
        &mut self,
        plan: &crate::Plan,
        (task, index): (TaskIx, u32),
        succeeded: bool,
        change: i32,
    ) {
        self.tallies.resize(plan.rules.goals.len(), Tally::default());
        let rules = plan.spec().succeed_when.iter().zip(&plan.rules.goals);
        for ((rule, goal), tally) in rules.zip(&mut self.tallies) {
            let is_chosen = goal.tasks.binary_search(&task).is_ok()
                && rule.indexes.as_ref().is_none_or(|indexes| indexes.contains(index));
            let count = if succeeded { &mut tally.succeeded } else { &mut tally.failed };
            *count = count.strict_add_signed(if is_chosen { change } else { 0 });
        }
    }
}

impl Restarting {
    pub fn covers(&self, task: TaskIx, index: u32) -> bool {
        self.task.is_none_or(|own| own == task) && self.indexes.contains(&index)
    }
}

impl Incident {
    pub fn ends_job(&self) -> bool {
        matches!(
            self.action_at_once(),
            Some(Action::SucceedJob | Action::FailJob | Action::CancelJob)
        )
    }

    /// What is to be done now, if the policy does not wait.
    pub fn action_at_once(&self) -> Option<Action> {
        Some(self.policy.action).filter(|_| self.policy.after.is_none_or(|it| it == Span::ZERO))
    }
}

impl Job {
    pub(crate) fn steering(&self) -> &PolicyState {
        &self.record.run.steering
    }

    pub(crate) fn is_restarting(&self, task: TaskIx) -> bool {
        self.steering().restarting.iter().any(|it| it.task.is_none_or(|own| own == task))
    }

    fn tallied(&self) -> impl Iterator<Item = (&Goal, Tally)> {
        let tallies = self.steering().tallies.iter().copied();
        self.plan.rules.goals.iter().zip(tallies.chain(std::iter::repeat(Tally::default())))
    }

    /// Whether a success rule is met, and if so whether all that are met say `wait`.
    pub(crate) fn met_rule_waits(&self) -> Option<bool> {
        let lingers = self.steering().lingers_until.is_some();
        self.met_rules().map(|rule| rule.wait || (lingers && rule.linger.is_some())).min()
    }

    pub(crate) fn met_rules(&self) -> impl Iterator<Item = &SuccessRule> {
        let rules = self.plan.spec().succeed_when.iter().zip(self.tallied());
        rules.filter(|(_, (goal, tally))| tally.succeeded >= goal.needed).map(|(rule, _)| rule)
    }

    /// Whether it has success rules, and none of them can be met any more.
    pub(crate) fn is_hopeless(&self) -> bool {
        let is_lost = |(goal, tally): (&Goal, Tally)| {
            goal.chosen - tally.failed < goal.needed
                || goal.tasks.iter().all(|task| self.tasks[task.at()].derived.settled)
        };
        !self.plan.rules.goals.is_empty() && self.tallied().all(is_lost)
    }

    /// When a policy next has something to do.
    pub(crate) fn steering_deadline(&self) -> Option<Time> {
        let alarms = self.steering().alarms.iter().filter(|_| !self.record.run.suspended);
        let pauses = self.steering().restarting.iter().filter_map(|it| it.not_before);
        alarms.map(|alarm| alarm.due).chain(pauses).chain(self.steering().lingers_until).min()
    }
}
