//! Instances that become ready, fail or are lost, and the backoff that follows.

use ganger_core::{Cause, Fault, JobRecord, Time, Verdict};
use ganger_spec::Span;
use serde::{Deserialize, Serialize};

use super::{Instance, OperationKind, Outcome, Revision, Service};
use crate::{parent::EventKind, reconciliation::Reconciliation};

/// Once an instance has been ready for this long, the failures before it are forgotten.
const STEADY_AFTER: Span = Span::secs(60);
const MAX_DELAY: Span = Span::secs(300);
const DELAY_AFTER_LOSS: Span = Span::secs(1);
const CRASH_LOOP_FAILURES: u32 = 3;

/// The recent failures at one index, of instances with one shape, and when to launch the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Backoff {
    pub index: u32,
    pub(super) shape: u32,
    /// The failures in a row. Losses do not count.
    pub failures: u32,
    was_lost: bool,
    not_before: Time,
    /// The last instance that ended.
    pub job: ganger_spec::JobId,
    /// How that instance ended, in words.
    pub last: String,
}

impl Backoff {
    fn is_for(&self, index: u32, shape: u32) -> bool {
        self.index == index && self.shape == shape
    }

    pub(super) fn describe(&self, now: Time) -> String {
        let Self { index, last, not_before, .. } = self;
        format!("instance {index} {last}; it starts again in {}", not_before.since(now).rough())
    }
}

/// Paces the replacement of lost instances while many nodes are away. All services share one
/// limiter, so their instances are then replaced one by one.
#[derive(Debug, Default)]
pub struct ReplacementLimiter {
    next: Time,
}

impl ReplacementLimiter {
    const INTERVAL: Span = Span::secs(2);

    fn allows_one(&mut self, cx: &mut Reconciliation) -> bool {
        let is_allowed = !cx.core.has_lost_many_nodes() || cx.is_due(self.next);
        if is_allowed {
            self.next = cx.now + Self::INTERVAL;
        }
        is_allowed
    }
}

/// Why an instance stopped serving.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Failure {
    /// The instance exited, or did not become ready.
    Own,
    /// The instance was lost with its node, which says nothing of its revision.
    Lost,
}

impl Service {
    pub(super) fn backoff(&self, index: u32) -> Option<&Backoff> {
        let shape = self.shape(self.revision_for(index));
        self.record.backoffs.iter().find(|backoff| backoff.is_for(index, shape))
    }

    /// The backoff with the most failures, if they amount to a crash loop.
    pub fn crash_loop(&self) -> Option<&Backoff> {
        let looping =
            self.record.backoffs.iter().filter(|backoff| backoff.failures >= CRASH_LOOP_FAILURES);
        looping.max_by_key(|backoff| backoff.failures)
    }

    /// Records why an instance's job ends. This cannot wait for the next reconciliation, since the
    /// core forgets a job as soon as it has ended.
    pub fn job_changed(&mut self, cx: &mut Reconciliation, job: &JobRecord) {
        let Some((verdict, cause)) = job.run.verdict.as_deref() else { return };
        let instances = &self.record.instances;
        let Some(position) =
            instances.iter().position(|instance| instance.job == job.id && !instance.is_retiring)
        else {
            return;
        };
        match (verdict, cause) {
            (Verdict::Cancelled, _) => self.retire(cx, position, "was cancelled"),
            (_, Cause::Failure(failure)) => {
                let kind = match &failure.fault {
                    Fault::Exit(exit) if exit.is_loss() => Failure::Lost,
                    _ => Failure::Own,
                };
                self.record_failure(cx, position, failure.fault.to_string(), kind);
            }
            (Verdict::Succeeded, _) => {
                self.record_failure(cx, position, "exited with code 0".into(), Failure::Own)
            }
            (Verdict::Failed, cause) => {
                self.record_failure(cx, position, format!("failed: {cause}"), Failure::Own)
            }
        }
    }

    fn retire(&mut self, cx: &mut Reconciliation, position: usize, what: &str) {
        let instance = &mut self.record.instances[position];
        instance.is_retiring = true;
        cx.record_event(
            EventKind::InstanceEnded,
            format!("instance {} (job {}) {what}", instance.index, instance.job),
        );
    }

    /// Retires an instance, delays its replacement, and counts the failure against the deploy under
    /// way.
    fn record_failure(
        &mut self,
        cx: &mut Reconciliation,
        position: usize,
        what: String,
        failure: Failure,
    ) {
        self.retire(cx, position, &what);
        let Instance { job, index, revision, .. } = self.record.instances[position];
        let shape = self.shape(revision);
        let definition = &self.definitions[&revision];
        let max_failures = definition.deploy.max_failures.unwrap_or(1);
        let was_lost = failure == Failure::Lost;

        let earlier =
            self.record.backoffs.extract_if(.., |backoff| backoff.is_for(index, shape)).last();
        let failures = earlier.map_or(0, |backoff| backoff.failures) + u32::from(!was_lost);
        let delay = if was_lost {
            DELAY_AFTER_LOSS
        } else if failures <= 1 {
            Span::ZERO
        } else {
            definition.submission.spec.tasks[0].delay_after(failures - 1).min(MAX_DELAY)
        };
        let why = format!("failed: instance {index} (job {job}) {what}");
        self.record.backoffs.push(Backoff {
            index,
            shape,
            failures,
            was_lost,
            not_before: cx.now + delay,
            job,
            last: what,
        });

        if !was_lost
            && let Some(operation) = self.undecided_mut()
            && let OperationKind::Deploy { revision: deployed, failures, .. } = &mut operation.kind
            && *deployed == revision
        {
            *failures += 1;
            if *failures >= max_failures {
                self.decide(cx.now, Outcome::Failed, why);
            }
        }
    }

    /// Notes since when each instance has been ready, and clears the backoff of those that are
    /// steady.
    pub(super) fn track_readiness(&mut self, cx: &mut Reconciliation) {
        for position in 0..self.record.instances.len() {
            let instance = &mut self.record.instances[position];
            let is_ready =
                cx.core.sole_attempt(instance.job).is_some_and(|attempt| attempt.is_ready);
            instance.ready_since = if is_ready {
                Some(instance.ready_since.unwrap_or(cx.now).min(cx.now))
            } else {
                None
            };
            // Only a repair of the store can take a job away without `job_changed`.
            instance.is_retiring |= cx.core.job(instance.job).is_none();
            let Instance { job, index, revision, .. } = *instance;
            if !instance.is_retiring
                && let Some(since) = instance.ready_since
                && cx.is_due(since + self.definitions[&revision].min_ready())
            {
                let shape = self.shape(revision);
                // An old instance says nothing of the replacements that fail beside it.
                let is_own = |backoff: &Backoff| backoff.is_for(index, shape) && backoff.job < job;
                if self.record.backoffs.iter().any(is_own) && cx.is_due(since + STEADY_AFTER) {
                    self.record.backoffs.retain(|backoff| !is_own(backoff));
                }
            }
        }
    }

    /// Gives up on the instances that have taken too long to be ready. Returns whether there were
    /// any.
    pub(super) fn fail_unready_instances(&mut self, cx: &mut Reconciliation) -> bool {
        let mut has_failed_any = false;
        for position in 0..self.record.instances.len() {
            let instance = &self.record.instances[position];
            let timeout = self.definitions[&instance.revision].deploy.timeout();
            if !instance.is_retiring
                && instance.ready_since.is_none()
                && let Some(attempt) =
                    cx.core.sole_attempt(instance.job).filter(|attempt| !attempt.is_stopping)
                && attempt.started.is_some_and(|started| cx.is_due(started + timeout))
            {
                self.record_failure(
                    cx,
                    position,
                    format!("was not ready within {timeout}"),
                    Failure::Own,
                );
                has_failed_any = true;
            }
        }
        has_failed_any
    }

    /// Marks a failed first revision as succeeded once all its instances serve. The service keeps
    /// trying such a revision, since it has no other.
    pub(super) fn recover_first_revision(&mut self, cx: &Reconciliation) {
        let active = self.record.active;
        let replicas = self.replicas() as usize;
        let serves = |instance: &&Instance| self.status(cx.core, cx.now, instance).serves;
        if self.revision(active).is_some_and(Revision::has_failed)
            && self.operation().is_none()
            && self.record.instances.iter().filter(serves).count() >= replicas.max(1)
            && let Some(revision) = self.revision_mut(active)
        {
            revision.outcome = Some(Outcome::Succeeded);
        }
    }

    pub(super) fn may_launch(
        &self,
        cx: &mut Reconciliation,
        limiter: &mut ReplacementLimiter,
        index: u32,
    ) -> bool {
        self.backoff(index).is_none_or(|backoff| {
            cx.is_due(backoff.not_before) && (!backoff.was_lost || limiter.allows_one(cx))
        })
    }

    pub(super) fn report_crash_loop(&mut self, cx: &mut Reconciliation) {
        let replicas = self.replicas();
        let shapes = [self.shape(self.record.active), self.shape(self.target())];
        self.record
            .backoffs
            .retain(|backoff| backoff.index < replicas && shapes.contains(&backoff.shape));
        match (self.crash_loop(), self.record.is_crash_looping) {
            (Some(Backoff { index, failures, last, .. }), false) => {
                cx.record_event(
                    EventKind::CrashLoop,
                    format!(
                        "instance {index} has failed {failures} times in a row; it last {last}"
                    ),
                );
            }
            (None, true) => cx.record_event(EventKind::CrashLoopEnded, "the crash loop is over"),
            _ => return,
        }
        self.record.is_crash_looping = !self.record.is_crash_looping;
    }
}
