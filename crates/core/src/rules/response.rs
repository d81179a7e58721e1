//! The evaluator of failure rules.
//!
//! A failure escalates until a rule stops it: from the attempt to its replica, and from there to
//! the gang and the job. [`Section::respond`] follows it up, and asks the table at each level.

use ganger_spec::{Span, Trigger};

use super::{Action, Extent, Occasion, Rule, Section, Spent};

/// Takes the place of a restart that the failed replica could not take part in.
static FAIL_JOB: Rule = Rule::on(Occasion::REPLICA_FAILED, Action::FailJob);

/// A failed attempt, as far as the rules care.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Failure {
    pub kind: FailureKind,
    pub exit: Option<u8>,
    /// Whether the job still wants the replica: nobody has cancelled it, and its task is open.
    pub is_wanted: bool,
    pub policies_apply: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FailureKind {
    /// The task's own failure: an exit code, a signal, a timeout and the like.
    Own,
    /// Its own too: it ran out of memory, and another attempt would have more.
    Outgrown,
    /// The attempt vanished, or something other than Ganger stopped it.
    Lost,
    /// Ganger evicted the attempt, and a policy counts that as a failure.
    Evicted,
    /// Its processes could not be ended, so another attempt might run beside them.
    Abandoned,
    /// The failure ends the whole job, and no rule has a say.
    Fatal,
}

/// All that follows from one failure.
#[derive(Debug, PartialEq)]
pub(crate) struct Response<'a> {
    /// How long until the replica's next attempt. With none, the replica has failed for good.
    pub retry_in: Option<Span>,
    /// Whether a later restart of its task or job may include the replica.
    pub may_run_again: bool,
    pub is_tolerated: bool,
    /// The policies to carry out, in order.
    pub policies: Vec<&'a Rule>,
    pub gang: GangFate,
}

/// What a failure means for the other replicas of the gang, if there is one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum GangFate {
    GoesOn,
    Restarts,
    Breaks,
}

impl<'a> Section<'a> {
    /// Decides what follows a failure, and charges the replica's budgets for it.
    pub fn respond(self, failure: Failure, spent: &mut Spent) -> Response<'a> {
        let Failure { kind, exit, is_wanted, policies_apply } = failure;
        let policy_for = |trigger| if policies_apply { self.policy(trigger, exit) } else { None };

        let may_run_again = is_wanted
            && match kind {
                FailureKind::Own | FailureKind::Outgrown | FailureKind::Evicted => true,
                FailureKind::Lost => self.spend(Occasion::Lost, exit, spent) != Action::GiveUp,
                FailureKind::Abandoned | FailureKind::Fatal => false,
            };

        // The attempt: a policy that acts at once decides, and otherwise the task's retries do.
        let for_attempt = kind.trigger().and_then(policy_for);
        let ordered = for_attempt.and_then(Rule::action_now);
        let is_free_to_grow = kind == FailureKind::Outgrown
            && self.action_on(Occasion::MemoryGrew, spent) == Action::Requeue;
        let mut retry_in = match ordered {
            _ if !may_run_again => None,
            None if kind == FailureKind::Lost => Some(Span::ZERO),
            None | Some(Action::UseRetries) if is_free_to_grow => Some(Span::ZERO),
            None | Some(Action::UseRetries) => self.retry_delay(exit, spent),
            Some(_) => for_attempt.and_then(|rule| rule.restart_delay(spent)),
        };

        // The replica: with no retry left, a policy may still restart it, with its retries renewed.
        let mut for_replica = None;
        let is_dealt_with = !matches!(ordered, None | Some(Action::UseRetries | Action::Fail));
        if retry_in.is_none() && !is_dealt_with && kind != FailureKind::Fatal {
            for_replica = policy_for(Trigger::ReplicaFailed);
            if may_run_again {
                retry_in = for_replica.and_then(|rule| rule.restart_delay(spent));
            }
            if retry_in.is_some() {
                spent.retries = 0;
                spent.shared_retries = 0;
            }
        }
        let is_tolerated = !matches!(kind, FailureKind::Abandoned | FailureKind::Fatal)
            && self.action_on(Occasion::REPLICA_FAILED, spent) == Action::Tolerate;

        // The gang.
        let for_gang = match retry_in {
            Some(_) => self.action_on(Occasion::Retrying, spent),
            None if is_tolerated => Action::GoOn,
            None => self.action_on(Occasion::FailureCounts, spent),
        };
        let gang = match for_gang {
            Action::RestartGang => GangFate::Restarts,
            Action::BreakGang => GangFate::Breaks,
            _ => GangFate::GoesOn,
        };

        // The job: no policy acts after one that ends it.
        let mut policies = Vec::new();
        for rule in [for_attempt, for_replica].into_iter().flatten() {
            let is_impossible = matches!(rule.action, Action::Restart(_)) && !may_run_again;
            let rule = if is_impossible { &FAIL_JOB } else { rule };
            policies.push(rule);
            if rule.ends_job_now() {
                break;
            }
        }
        Response { retry_in, may_run_again, is_tolerated, policies, gang }
    }

    /// The limit on failed replicas at which the job's own rules end it, if that is reached.
    pub fn failures_that_end_job(self, spent: &Spent) -> Option<u32> {
        let rule = self.rule(Occasion::FailureCounts, None)?;
        (rule.action_given(spent) == Action::FailJob).then_some(rule.budget?.limit)
    }

    /// Takes the action of the rule for an occasion, and charges its budget.
    fn spend(self, occasion: Occasion, exit: Option<u8>, spent: &mut Spent) -> Action {
        let Some(rule) = self.rule(occasion, exit) else { return Action::GoOn };
        let action = rule.action_given(spent);
        if let Some(budget) = rule.budget {
            spent.charge(budget.counter);
        }
        action
    }

    fn retry_delay(self, exit: Option<u8>, spent: &mut Spent) -> Option<Span> {
        match self.spend(Occasion::ATTEMPT_FAILED, exit, spent) {
            Action::Retry(backoff) => Some(backoff.after(spent.retries)),
            _ => None,
        }
    }
}

impl FailureKind {
    /// The trigger by which policies know an attempt that ended so.
    fn trigger(self) -> Option<Trigger> {
        match self {
            Self::Own | Self::Outgrown => Some(Trigger::AttemptFailed),
            Self::Lost | Self::Evicted => Some(Trigger::Evicted),
            Self::Abandoned | Self::Fatal => None,
        }
    }
}

impl Rule {
    /// The rule's action, unless it waits.
    pub fn action_now(&self) -> Option<Action> {
        self.acts_at_once().then_some(self.action)
    }

    fn ends_job_now(&self) -> bool {
        matches!(self.action_now(), Some(Action::SucceedJob | Action::FailJob | Action::CancelJob))
    }

    /// How long until the next attempt of the replica that the rule matched, if the rule orders
    /// one.
    pub fn restart_delay(&self, spent: &mut Spent) -> Option<Span> {
        if !self.acts_at_once() {
            return None;
        }
        match self.action_given(spent) {
            Action::Restart(Extent::Replica(backoff)) => {
                spent.quick_restarts = spent.quick_restarts.saturating_add(1);
                Some(backoff.after(spent.quick_restarts))
            }
            // The restart or the suspension holds the replica back for as long as it needs to.
            Action::Restart(_) | Action::SuspendJob => Some(Span::ZERO),
            _ => None,
        }
    }
}
