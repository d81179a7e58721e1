//! Instances that become ready, fail or are lost, and the delays that follow.

use ganger_core::{Cause, Fault, JobRecord, Time, Verdict};
use ganger_spec::Span;
use serde::{Deserialize, Serialize};

use super::{Aim, Outcome, Revision, Service};
use crate::{Brake, Kind, Reconciliation};

/// An instance that has been ready for this long has made up for the failures before it.
const STEADY_AFTER: Span = Span::secs(60);
const LONGEST_DELAY: Span = Span::secs(300);
const DELAY_AFTER_LOSS: Span = Span::secs(1);
const FAILURES_IN_A_LOOP: u32 = 3;

/// What has gone wrong of late at one index, with instances of one shape.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub index: u32,
    pub(super) shape: u32,
    /// In a row. Losses do not count.
    pub failures: u32,
    was_lost: bool,
    not_before: Time,
    /// The last instance that ended, and how.
    pub job: ganger_spec::JobId,
    pub last: String,
}

impl Trouble {
    pub(super) fn describe(&self, now: Time) -> String {
        let Self { index, last, not_before, .. } = self;
        format!("instance {index} {last}; it starts again in {}", not_before.since(now).rough())
    }
}

impl Service {
    pub(super) fn trouble(&self, index: u32) -> Option<&Trouble> {
        let shape = self.shape(self.revision_for(index));
        self.record.troubles.iter().find(|it| (it.index, it.shape) == (index, shape))
    }

    /// The worst trouble, if it amounts to a crash loop.
    pub fn crash_loop(&self) -> Option<&Trouble> {
        let looping = self.record.troubles.iter().filter(|it| it.failures >= FAILURES_IN_A_LOOP);
        looping.max_by_key(|trouble| trouble.failures)
    }

    /// Takes note of why an instance's job ends. The core forgets that as soon as it has ended.
    pub fn hear(&mut self, pass: &mut Reconciliation, job: &JobRecord) {
        let Some((verdict, cause)) = &job.run.verdict else { return };
        let instances = &self.record.instances;
        let Some(at) = instances.iter().position(|it| it.job == job.id && !it.is_retiring) else {
            return;
        };
        match (verdict, cause) {
            (Verdict::Cancelled, _) => self.retire(pass, at, "was cancelled"),
            (_, Cause::Failure(failure)) => {
                let is_loss = matches!(&failure.fault, Fault::Exit(exit) if exit.is_loss());
                self.blame(pass, at, failure.fault.to_string(), is_loss);
            }
            (Verdict::Succeeded, _) => self.blame(pass, at, "exited with code 0".into(), false),
            (Verdict::Failed, cause) => self.blame(pass, at, format!("failed: {cause}"), false),
        }
    }

    fn retire(&mut self, pass: &mut Reconciliation, at: usize, what: &str) {
        let instance = &mut self.record.instances[at];
        instance.is_retiring = true;
        pass.note(
            Kind::InstanceEnded,
            format!("instance {} (job {}) {what}", instance.index, instance.job),
        );
    }

    fn blame(&mut self, pass: &mut Reconciliation, at: usize, what: String, was_lost: bool) {
        self.retire(pass, at, &what);
        let instance = self.record.instances[at].clone();
        let (index, shape) = (instance.index, self.shape(instance.revision));
        let definition = &self.definitions[&instance.revision];
        let earlier =
            self.record.troubles.extract_if(.., |it| (it.index, it.shape) == (index, shape)).last();
        let failures = earlier.map_or(0, |it| it.failures) + u32::from(!was_lost);
        let delay = match failures {
            _ if was_lost => DELAY_AFTER_LOSS,
            ..=1 => Span::ZERO,
            _ => definition.submission.spec.tasks[0].delay_after(failures - 1).min(LONGEST_DELAY),
        };
        let (most, not_before) = (definition.deploy.max_failures.unwrap_or(1), pass.now + delay);
        let why = format!("failed: instance {index} (job {}) {what}", instance.job);
        self.record.troubles.push(Trouble {
            index,
            shape,
            failures,
            was_lost,
            not_before,
            job: instance.job,
            last: what,
        });
        if let Some(Aim::Deploy { revision, failures, .. }) =
            self.moving_mut().map(|it| &mut it.aim)
            && *revision == instance.revision
            && !was_lost
        {
            *failures += 1;
            if *failures >= most {
                self.decide(pass.now, Outcome::Failed, why);
            }
        }
    }

    pub(super) fn watch_instances(&mut self, pass: &mut Reconciliation) {
        for at in 0..self.record.instances.len() {
            let instance = &mut self.record.instances[at];
            let is_ready = pass.core.sighting(instance.job).is_some_and(|it| it.is_ready);
            instance.ready_since =
                is_ready.then(|| instance.ready_since.unwrap_or(pass.now).min(pass.now));
            // Only a repair of the store can take a job away unheard.
            instance.is_retiring |= pass.core.job(instance.job).is_none();
            let super::Instance { job, index, revision, .. } = *instance;
            if let Some(since) = instance.ready_since.filter(|_| !instance.is_retiring)
                && pass.has_come(since + self.definitions[&revision].min_ready())
            {
                let shape = self.shape(revision);
                // An old instance says nothing of the replacements that fail beside it.
                let is_own = |it: &Trouble| (it.index, it.shape) == (index, shape) && it.job < job;
                if self.record.troubles.iter().any(is_own) && pass.has_come(since + STEADY_AFTER) {
                    self.record.troubles.retain(|it| !is_own(it));
                }
            }
        }
    }

    /// Gives up on the instances that have taken too long to be ready. Says whether there was one.
    pub(super) fn blame_unready(&mut self, pass: &mut Reconciliation) -> bool {
        let mut blamed = false;
        for at in 0..self.record.instances.len() {
            let instance = &self.record.instances[at];
            let limit = self.definitions[&instance.revision].deploy.timeout();
            if !instance.is_retiring
                && instance.ready_since.is_none()
                && let Some(sighting) =
                    pass.core.sighting(instance.job).filter(|it| !it.is_stopping)
                && sighting.started.is_some_and(|started| pass.has_come(started + limit))
            {
                self.blame(pass, at, format!("was not ready within {limit}"), false);
                blamed = true;
            }
        }
        blamed
    }

    /// A first revision is kept trying after its deploy has failed, and may come right.
    pub(super) fn redeem_revision(&mut self, pass: &Reconciliation) {
        let (active, replicas) = (self.record.active, self.replicas() as usize);
        let serves = |it: &&super::Instance| self.condition(pass.core, pass.now, it).serves;
        if self.revision(active).is_some_and(Revision::has_failed)
            && self.operation().is_none()
            && self.record.instances.iter().filter(serves).count() >= replicas.max(1)
        {
            let revision = self.record.revisions.iter_mut().filter(|it| it.number == active);
            revision.for_each(|revision| revision.outcome = Some(Outcome::Succeeded));
        }
    }

    pub(super) fn may_launch(
        &self,
        pass: &mut Reconciliation,
        brake: &mut Brake,
        index: u32,
    ) -> bool {
        self.trouble(index).is_none_or(|it| {
            pass.has_come(it.not_before) && (!it.was_lost || brake.lets_one_pass(pass))
        })
    }

    pub(super) fn report_crash_loop(&mut self, pass: &mut Reconciliation) {
        let (replicas, shapes) =
            (self.replicas(), [self.record.active, self.target()].map(|it| self.shape(it)));
        self.record.troubles.retain(|it| it.index < replicas && shapes.contains(&it.shape));
        match (self.crash_loop(), self.record.is_looping) {
            (Some(Trouble { index, failures, last, .. }), false) => {
                pass.note(
                    Kind::CrashLoop,
                    format!(
                        "instance {index} has failed {failures} times in a row; it last {last}"
                    ),
                );
            }
            (None, true) => pass.note(Kind::CrashLoopEnded, "the crash loop is over"),
            _ => return,
        }
        self.record.is_looping ^= true;
    }
}
