//! The table of success rules, and its evaluator.

use ganger_spec::{Indexes, Span, TaskIx};
use serde::{Deserialize, Serialize};

/// The ways in which a job can succeed, in one ordered table.
///
/// The first goal that is met decides. Every table ends with [`Goal::MainTasks`], which is the only
/// goal of most jobs, and so takes no memory.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct SuccessRules(Box<[Goal]>);

/// One row of the table.
#[derive(Debug, PartialEq)]
pub(crate) enum Goal {
    /// A policy declares that the job has succeeded.
    Declared,
    /// Every member of the team is done.
    Team,
    Quota(Quota),
    /// Every main replica has succeeded or failed, and all of these minimums are met.
    AtEnd(Vec<Minimum>),
    /// Every main task has ended.
    MainTasks,
}

/// The goal that enough of some chosen replicas succeed.
#[derive(Debug, PartialEq)]
pub(crate) struct Quota {
    /// Its position among the run's [`Tally`]s.
    pub tally: usize,
    /// The tasks to choose from, in rising order.
    pub tasks: Vec<TaskIx>,
    pub indexes: Option<Indexes>,
    pub chosen: u32,
    pub needed: u32,
    /// Once it is met, what runs may end by itself, and policies still act on its failures.
    pub waits: bool,
    /// Once it is met, what runs has this long to end by itself.
    pub linger: Option<Span>,
}

/// How many replicas of some tasks together must have succeeded.
#[derive(Debug, PartialEq)]
pub(crate) struct Minimum {
    pub tasks: Vec<TaskIx>,
    pub needed: u32,
}

/// How the replicas that one quota chooses have ended so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub succeeded: u32,
    pub failed: u32,
}

/// How far a run has come, as far as the rules care.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Progress<'a> {
    pub is_declared: bool,
    pub team: Status,
    /// A tally that is missing is empty.
    pub tallies: &'a [Tally],
    /// The time that a met quota allows with `linger` is still running.
    pub is_lingering: bool,
    pub main_tasks_have_ended: bool,
    /// One of the [`Goal::AtEnd`]s is met.
    pub has_enough_at_end: bool,
}

/// How one goal stands.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Status {
    #[default]
    Open,
    Met,
    OutOfReach,
}

/// How a run stands against the whole table.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Success {
    NotMet,
    /// A quota is met. Nothing new starts, and the job succeeds once its main tasks stop running.
    MetOnceOthersEnd,
    Met(Basis),
    OutOfReach(Basis),
}

/// The kind of goal that decided. It says which failures are forgiven, and which cause is given.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Basis {
    Declared,
    Team,
    Quota,
    MainTasks,
}

impl SuccessRules {
    /// `goals` are those that come before [`Goal::MainTasks`].
    pub fn new(goals: Vec<Goal>) -> Self {
        Self(goals.into())
    }

    pub fn goals(&self) -> impl Iterator<Item = &Goal> {
        self.0.iter().chain([&Goal::MainTasks])
    }

    pub fn quotas(&self) -> impl Iterator<Item = &Quota> {
        self.0.iter().filter_map(|goal| match goal {
            Goal::Quota(quota) => Some(quota),
            _ => None,
        })
    }

    pub fn met_quotas<'a>(&'a self, tallies: &'a [Tally]) -> impl Iterator<Item = &'a Quota> {
        self.quotas().filter(|quota| quota.is_met(tallies))
    }

    /// The minimums of each goal that is judged at the end.
    pub fn goals_at_end(&self) -> impl Iterator<Item = &[Minimum]> {
        self.0.iter().filter_map(|goal| match goal {
            Goal::AtEnd(minimums) => Some(&minimums[..]),
            _ => None,
        })
    }

    /// `is_settled` says whether a task will run nothing more.
    pub fn evaluate(&self, progress: Progress, is_settled: impl Fn(TaskIx) -> bool) -> Success {
        let Progress { tallies, is_lingering, .. } = progress;
        let mut success = Success::NotMet;
        for goal in self.goals() {
            match goal {
                Goal::Declared if progress.is_declared => return Success::Met(Basis::Declared),
                Goal::Declared => {}
                Goal::Team => match progress.team {
                    Status::Met => return Success::Met(Basis::Team),
                    Status::OutOfReach => return Success::OutOfReach(Basis::Team),
                    Status::Open => {}
                },
                Goal::Quota(quota) if !quota.is_met(tallies) => {}
                // A later quota may be met too, and not wait.
                Goal::Quota(quota) if quota.waits || (is_lingering && quota.linger.is_some()) => {
                    success = Success::MetOnceOthersEnd;
                }
                Goal::Quota(_) => return Success::Met(Basis::Quota),
                Goal::AtEnd(_) if progress.has_enough_at_end => return Success::Met(Basis::Quota),
                Goal::AtEnd(_) => {}
                Goal::MainTasks if success == Success::MetOnceOthersEnd => {}
                Goal::MainTasks if self.goals_at_end().next().is_some() => {
                    if progress.main_tasks_have_ended {
                        return Success::OutOfReach(Basis::Quota);
                    }
                }
                Goal::MainTasks if self.are_quotas_lost(tallies, &is_settled) => {
                    return Success::OutOfReach(Basis::Quota);
                }
                Goal::MainTasks if progress.main_tasks_have_ended => {
                    return Success::Met(Basis::MainTasks);
                }
                Goal::MainTasks => {}
            }
        }
        success
    }

    /// Whether there are quotas, and none of them can be met any more.
    fn are_quotas_lost(&self, tallies: &[Tally], is_settled: impl Fn(TaskIx) -> bool) -> bool {
        let is_lost = |quota: &Quota| {
            quota.chosen - quota.tally_in(tallies).failed < quota.needed
                || quota.tasks.iter().all(|task| is_settled(*task))
        };
        self.quotas().next().is_some() && self.quotas().all(is_lost)
    }

    /// The tallies in which a replica's end counts.
    pub fn tallies_of<'a>(
        &'a self,
        tallies: &'a mut Vec<Tally>,
        task: TaskIx,
        index: u32,
    ) -> impl Iterator<Item = &'a mut Tally> {
        tallies.resize(self.quotas().count(), Tally::default());
        let chosen =
            self.quotas().zip(tallies).filter(move |(quota, _)| quota.chooses(task, index));
        chosen.map(|(_, tally)| tally)
    }
}

impl Quota {
    fn tally_in(&self, tallies: &[Tally]) -> Tally {
        tallies.get(self.tally).copied().unwrap_or_default()
    }

    fn is_met(&self, tallies: &[Tally]) -> bool {
        self.tally_in(tallies).succeeded >= self.needed
    }

    fn chooses(&self, task: TaskIx, index: u32) -> bool {
        self.tasks.binary_search(&task).is_ok()
            && self.indexes.as_ref().is_none_or(|indexes| indexes.contains(index))
    }
}

impl Tally {
    pub fn count_mut(&mut self, succeeded: bool) -> &mut u32 {
        if succeeded { &mut self.succeeded } else { &mut self.failed }
    }
}
