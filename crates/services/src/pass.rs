//! One turn of a service or a stored job: the time, the core, and what comes of it.

use std::sync::Arc;

use ganger_core::{Awaited, Command, Core, Date, NewJob, Plan, Submission, Time};
use ganger_spec::{JobId, Name, Span};
use serde::{Deserialize, Serialize};

use crate::Identity;

pub struct Reconciliation<'a> {
    pub now: Time,
    pub core: &'a mut Core,
    /// Whose request it is, if it is one.
    pub by: Option<Name>,
    pub entries: Vec<Entry>,
    pub submitted: Vec<JobId>,
    /// The core has been given something to do.
    pub has_acted: bool,
    /// When to look again if nothing else happens.
    pub wake: Option<Time>,
}

/// A line of a service's or a stored job's own history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Time,
    pub kind: Kind,
    pub message: String,
    pub by: Option<Name>,
}

/// Part of the interface: kinds may be added, never changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Applied,
    Suspended,
    Resumed,
    Scaled,
    Removed,
    DeployStarted,
    DeployHeld,
    DeployPromoted,
    DeploySucceeded,
    DeployFailed,
    BounceStarted,
    BounceSucceeded,
    BounceFailed,
    InstanceEnded,
    NoRoom,
    CrashLoop,
    CrashLoopEnded,
    BalancerFailed,
    RunStarted,
    RunSkipped,
}

impl<'a> Reconciliation<'a> {
    pub fn new(now: Time, core: &'a mut Core, by: Option<Name>) -> Self {
        let (entries, submitted) = (Vec::new(), Vec::new());
        Self { now, core, by, entries, submitted, has_acted: false, wake: None }
    }

    /// What the system's clock says now.
    pub(crate) fn date(&self) -> Date {
        self.core.dates().skew().date(self.now)
    }

    /// Every deadline is asked about here, so none can be forgotten.
    pub(crate) fn has_come(&mut self, time: Time) -> bool {
        if time > self.now {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= self.now
    }

    pub fn note(&mut self, kind: Kind, message: impl Into<String>) {
        self.entries.push(Entry {
            at: self.now,
            kind,
            message: message.into(),
            by: self.by.clone(),
        });
    }

    pub(crate) fn submit(
        &mut self,
        maker: &Identity,
        submission: Submission,
        key: Option<String>,
        after: Vec<Awaited>,
    ) -> JobId {
        let (namespace, owner) = (maker.namespace.clone(), maker.owner.clone());
        let plan = Arc::new(Plan::new(submission));
        let job = self.core.submit(self.now, NewJob { plan, namespace, owner, key, after });
        self.core.supersede(&[job]);
        self.submitted.push(job);
        self.has_acted = true;
        job
    }

    pub(crate) fn cancel(&mut self, job: JobId) {
        if self.core.job(job).is_some_and(|job| job.record().run.verdict.is_none()) {
            let cancel = Command::Cancel { part: None, force: false };
            self.has_acted |= self.core.command(self.now, job, cancel).is_ok();
        }
    }
}

/// While many nodes are away, lets the instances of all services be replaced only one by one.
#[derive(Debug, Default)]
pub struct Brake {
    next: Time,
}

impl Brake {
    const PACE: Span = Span::secs(2);

    pub(crate) fn lets_one_pass(&mut self, pass: &mut Reconciliation) -> bool {
        let may_pass = !pass.core.has_lost_many_nodes() || pass.has_come(self.next);
        if may_pass {
            self.next = pass.now + Self::PACE;
        }
        may_pass
    }
}
