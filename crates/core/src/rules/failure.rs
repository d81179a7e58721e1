//! The table of failure rules: on which occasion, within which budget, what is done.

use std::{ops::Range, sync::Arc};

use ganger_spec::{ExitCodes, Policy, Span, TaskIx, Trigger};

/// How often one replica may be lost in one run and still be started again.
const MOST_LOSSES: u32 = 5;

/// A new section is shared with an equal one among this many of the latest.
const SECTIONS_COMPARED: usize = 8;

/// The rules that end every section.
static DEFAULTS: [Rule; 2] = [
    Rule::on(Occasion::Lost, Action::Requeue).until(Counter::Losses, MOST_LOSSES, Action::GiveUp),
    Rule::no_retries(Counter::Retries),
];

/// All of a job's failure rules, in one ordered table.
///
/// The table has a section for each task, and one for the job as a whole. On an occasion, the first
/// rule of the section that matches it decides. Tasks with the same rules share a section, and a
/// job that has only the defaults allocates nothing.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct FailureRules {
    rules: Box<[Rule]>,
    /// Each task's section. The list is empty if all of those sections are.
    of_tasks: Box<[Range<u32>]>,
    of_job: Range<u32>,
}

/// The rules for one task, or for the job as a whole.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Section<'a>(&'a [Rule]);

/// One row of the table.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Rule {
    pub when: When,
    pub budget: Option<Budget>,
    /// What is done while the budget lasts.
    pub action: Action,
    /// The policy that the rule was lowered from, if any. Policies are asked before other rules,
    /// and only while the job may still change course. Events and stored delays quote them.
    pub policy: Option<Arc<Policy>>,
}

/// What a rule matches.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct When {
    pub occasion: Occasion,
    /// The exit codes that it is limited to. If empty, any way of ending matches.
    pub exit: ExitSet,
    /// How long the action waits. A replica that runs again meanwhile calls it off.
    pub after: Option<Span>,
}

/// Something that happens to a replica or a task, and that rules can match.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// One of those that a policy can name.
    Trigger(Trigger),
    /// An attempt was lost, through no fault of its task's.
    Lost,
    /// An attempt ran out of memory, and the next would have more.
    MemoryGrew,
    /// A replica that failed is going to run again.
    Retrying,
    /// A replica has failed for good, and no rule tolerates that.
    FailureCounts,
}

/// How often a rule may act, and what is done instead from then on.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Budget {
    pub counter: Counter,
    pub limit: u32,
    pub then: Action,
}

/// What a budget is counted in. Each is a field of [`Spent`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Counter {
    Losses,
    Retries,
    SharedRetries,
    Restarts,
    Standbys,
    FailedInTask,
    FailedInJob,
}

/// The state of every budget, as one replica sees it. The job's records hold these counts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Spent {
    /// The replica's attempts that were lost.
    pub losses: u32,
    /// The replica's attempts that failed.
    pub retries: u32,
    /// The failed attempts of all the task's replicas.
    pub shared_retries: u32,
    /// The job's restarts, but for the uncounted ones.
    pub restarts: u32,
    /// The restarts of this replica alone in quick succession, which lengthen its backoff.
    pub quick_restarts: u32,
    /// The standbys that a team has used up. It is negative while a member is done and its replica
    /// is not yet counted as finished.
    pub standbys: i64,
    /// The task's replicas that have failed for good.
    pub failed_in_task: u32,
    /// The job's replicas that have failed for good and are not tolerated.
    pub failed_in_job: u32,
}

/// What a rule does.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Action {
    /// Nothing changes.
    GoOn,
    /// The replica runs again at once, and spends no retry.
    Requeue,
    /// The replica runs again after a delay.
    Retry(Backoff),
    /// The task's retries decide, even about an eviction, which is otherwise free.
    UseRetries,
    /// The replica gets no retry. A policy for failed replicas may still restart it.
    Fail,
    /// The replica never runs again, whatever any other rule says.
    GiveUp,
    /// The failure does not count against the job.
    Tolerate,
    /// The rest of the gang is stopped, to start again with the replica.
    RestartGang,
    /// The rest of the gang is stopped for good.
    BreakGang,
    Restart(Extent),
    /// The job fails, because it may have no more restarts.
    OutOfRestarts,
    SucceedJob,
    FailJob,
    CancelJob,
    SuspendJob,
}

/// What a restart covers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Replica(Backoff),
    /// The block of this many consecutive replicas that the replica is in.
    Partition(u32),
    Task,
    Job,
}

/// A set of exit codes. Its size is fixed, since each task has its own copy of the job's rules.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct ExitSet([u64; 4]);

impl ExitSet {
    pub const EMPTY: Self = Self([0; 4]);

    pub fn of(ranges: &[ExitCodes]) -> Self {
        let mut set = Self::EMPTY;
        for code in ranges.iter().flat_map(|range| range.codes()) {
            set.0[usize::from(code / 64)] |= 1 << (code % 64);
        }
        set
    }

    pub fn contains(self, code: u8) -> bool {
        self.0[usize::from(code / 64)] >> (code % 64) & 1 == 1
    }
}

/// A delay that doubles with each failure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Backoff {
    pub first: Span,
    pub longest: Span,
}

impl FailureRules {
    /// `of_tasks` has the rules of each of the job's tasks, in order.
    pub fn new(of_job: Vec<Rule>, of_tasks: impl Iterator<Item = Vec<Rule>>) -> Self {
        let job_section = 0..of_job.len() as u32;
        let mut rules = of_job;
        let mut distinct: Vec<Range<u32>> = Vec::new();
        let mut sections = Vec::new();
        for own in of_tasks {
            let mut recent = distinct.iter().rev().take(SECTIONS_COMPARED);
            match recent.find(|section| slice(&rules, section) == own) {
                Some(equal) => sections.push(equal.clone()),
                None => {
                    let section = rules.len() as u32..(rules.len() + own.len()) as u32;
                    rules.extend(own);
                    distinct.push(section.clone());
                    sections.push(section);
                }
            }
        }
        if distinct.iter().all(Range::is_empty) {
            sections = Vec::new();
        }
        Self { rules: rules.into(), of_tasks: sections.into(), of_job: job_section }
    }

    pub fn of_task(&self, task: TaskIx) -> Section<'_> {
        Section(self.of_tasks.get(task.at()).map_or(&[], |section| slice(&self.rules, section)))
    }

    pub fn of_job(&self) -> Section<'_> {
        Section(slice(&self.rules, &self.of_job))
    }
}

fn slice<'a>(rules: &'a [Rule], section: &Range<u32>) -> &'a [Rule] {
    &rules[section.start as usize..section.end as usize]
}

impl<'a> Section<'a> {
    /// The rules that the job spelled out, without the defaults.
    #[cfg(test)]
    pub fn own_rules(self) -> &'a [Rule] {
        self.0
    }

    /// The first rule from a policy that matches.
    pub fn policy(self, trigger: Trigger, exit: Option<u8>) -> Option<&'a Rule> {
        let mut policies = self.0.iter().filter(|rule| rule.policy.is_some());
        policies.find(|rule| rule.when.matches(Occasion::Trigger(trigger), exit))
    }

    /// The rule that a stored policy was lowered into.
    pub fn lowered_from(self, policy: &Policy) -> Option<&'a Rule> {
        self.0.iter().find(|rule| rule.policy.as_deref() == Some(policy))
    }

    /// The first rule that matches and is not from a policy.
    pub(super) fn rule(self, occasion: Occasion, exit: Option<u8>) -> Option<&'a Rule> {
        let mut rules = self.0.iter().filter(|rule| rule.policy.is_none()).chain(&DEFAULTS);
        rules.find(|rule| rule.when.matches(occasion, exit))
    }

    /// What the rules other than policies would do on an occasion that has no exit code.
    pub fn action_on(self, occasion: Occasion, spent: &Spent) -> Action {
        self.rule(occasion, None).map_or(Action::GoOn, |rule| rule.action_given(spent))
    }

    /// Whether a replica that may have run already is ever started again.
    pub fn survives_loss(self) -> bool {
        self.action_on(Occasion::Lost, &Spent::default()) != Action::GiveUp
    }

    /// Whether any number of the task's replicas may fail at no cost to the job.
    pub fn tolerates_all_failures(self) -> bool {
        self.rule(Occasion::REPLICA_FAILED, None)
            .is_some_and(|rule| rule.action == Action::Tolerate && rule.budget.is_none())
    }
}

impl Rule {
    /// A rule that always acts, at once and whatever the exit code.
    pub const fn on(occasion: Occasion, action: Action) -> Self {
        let when = When { occasion, exit: ExitSet::EMPTY, after: None };
        Self { when, budget: None, action, policy: None }
    }

    /// The same rule, which does `then` instead once the counter has reached the limit.
    pub const fn until(mut self, counter: Counter, limit: u32, then: Action) -> Self {
        self.budget = Some(Budget { counter, limit, then });
        self
    }

    /// A failed attempt is counted, and gets no retry.
    pub const fn no_retries(counter: Counter) -> Self {
        Self::on(Occasion::ATTEMPT_FAILED, Action::Fail).until(counter, 0, Action::Fail)
    }

    pub fn action_given(&self, spent: &Spent) -> Action {
        match self.budget {
            Some(budget) if spent.get(budget.counter) >= budget.limit.into() => budget.then,
            _ => self.action,
        }
    }

    pub fn acts_at_once(&self) -> bool {
        self.when.after.is_none_or(|after| after == Span::ZERO)
    }

    /// Whether the rule restarts one replica alone and at once, which is much like a retry.
    pub fn is_quick_restart(&self) -> bool {
        matches!(self.action, Action::Restart(Extent::Replica(_))) && self.acts_at_once()
    }
}

impl When {
    fn matches(&self, occasion: Occasion, exit: Option<u8>) -> bool {
        let is_listed = |code| self.exit.contains(code);
        self.occasion == occasion && (self.exit == ExitSet::EMPTY || exit.is_some_and(is_listed))
    }
}

impl Occasion {
    pub const ATTEMPT_FAILED: Self = Self::Trigger(Trigger::AttemptFailed);
    pub const REPLICA_FAILED: Self = Self::Trigger(Trigger::ReplicaFailed);
}

impl Spent {
    fn get(&self, counter: Counter) -> i64 {
        match counter {
            Counter::Losses => self.losses.into(),
            Counter::Retries => self.retries.into(),
            Counter::SharedRetries => self.shared_retries.into(),
            Counter::Restarts => self.restarts.into(),
            Counter::Standbys => self.standbys,
            Counter::FailedInTask => self.failed_in_task.into(),
            Counter::FailedInJob => self.failed_in_job.into(),
        }
    }

    pub(super) fn charge(&mut self, counter: Counter) {
        match counter {
            Counter::Losses => self.losses += 1,
            Counter::Retries => self.retries += 1,
            Counter::SharedRetries => {
                self.shared_retries += 1;
                // Replicas that share their retries also share the length of their backoff.
                self.retries = self.shared_retries;
            }
            // These count what the lifecycle does with a response, so they rise when it does that.
            Counter::Restarts
            | Counter::Standbys
            | Counter::FailedInTask
            | Counter::FailedInJob => {}
        }
    }
}

impl Backoff {
    /// The delay after this many failures, counted from 1.
    pub(super) fn after(self, failures: u32) -> Span {
        self.first.times(1 << failures.saturating_sub(1).min(40)).min(self.longest)
    }
}
