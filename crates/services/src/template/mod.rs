//! A stored job, which runs when it is triggered, and when its schedule is due if it has one.

mod parameters;
mod served;

use std::sync::Arc;

use ganger_core::{Awaited, Core, Date, Dates, JobRecord, Origin, Submission, Time, Verdict};
use ganger_spec::{Calendar, JobCondition, JobId, Overlap, Schedule, Span, TemplateSpec};
pub use parameters::Parameters;
use serde::{Deserialize, Serialize};

use self::served::Served;
use crate::{
    parent::{EventKind, Identity, Refusal, refuse, run_alike},
    reconciliation::Reconciliation,
    suspension::Suspension,
};

/// How long a run that is over the history limit stays, so that clients who wait for it see its
/// end.
const REMOVAL_DELAY: Span = Span::secs(2);
/// Even a `start_within` of zero allows for the time that it takes to notice.
const MIN_START_WINDOW: Span = Span::secs(1);

/// The settings of a stored job, which an apply replaces as a whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    /// The job that each run submits.
    pub submission: Submission,
    pub schedule: Option<Schedule>,
    pub max_runs: Option<u32>,
}

/// All that is stored of a template or a schedule, apart from its definition.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    /// The number of definitions that the stored job has had.
    pub revision: u32,
    pub suspension: Suspension,
    /// Due times up to this date have been run or skipped. It goes back only if the clock does.
    #[serde(rename = "dealt_with")]
    pub checked_until: Date,
    #[serde(default, skip_serializing_if = "Served::is_empty")]
    served: Served,
    pub last_run: Option<JobId>,
    /// The finished runs that a history limit applies to, oldest first.
    #[serde(rename = "kept")]
    finished: Vec<FinishedRun>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct FinishedRun {
    job: JobId,
    has_succeeded: bool,
    ended: Time,
}

/// A stored job in memory. One that has a schedule is shown to users as a *schedule*.
///
/// No due time gets two runs, whatever the clock does. Of the due times that were missed, only the
/// latest is run.
#[derive(Debug)]
pub struct Template {
    pub record: Record,
    pub definition: Arc<Definition>,
    /// The due times. There are none without a schedule, or if its time zone is no longer known.
    pub calendar: Option<Calendar>,
}

impl Definition {
    fn is_paused(&self) -> bool {
        self.schedule.as_ref().is_some_and(|schedule| schedule.paused)
    }

    fn has_due_times_of(&self, other: &Self) -> bool {
        match (&self.schedule, &other.schedule) {
            (Some(own), Some(other)) => own.cron == other.cron && own.time_zone == other.time_zone,
            (None, None) => true,
            _ => false,
        }
    }
}

impl Template {
    pub fn restore(record: Record, definition: Arc<Definition>) -> Self {
        let calendar =
            definition.schedule.as_ref().and_then(|schedule| Calendar::of(schedule).ok());
        Self { record, definition, calendar }
    }

    pub fn create(cx: &mut Reconciliation, identity: Identity, definition: Definition) -> Self {
        let suspension = Suspension { is_on: definition.is_paused(), until: None };
        let record = Record {
            identity,
            revision: 1,
            suspension,
            checked_until: cx.date(),
            served: Served::default(),
            last_run: None,
            finished: Vec::new(),
        };
        cx.record_event(EventKind::Applied, "created");
        Self::restore(record, definition.into())
    }

    /// Whether applying `new` would change nothing.
    pub fn is_same_as(&self, new: &Definition) -> bool {
        let old = &self.definition;
        run_alike(&old.submission, &new.submission)
            && old.submission.groups == new.submission.groups
            && old.schedule == new.schedule
            && old.max_runs == new.max_runs
    }

    /// Takes a new definition for the runs to come. Live runs go on as they are.
    pub fn replace(&mut self, cx: &mut Reconciliation, definition: Definition) {
        let was_paused = self.definition.is_paused();
        let is_paused = definition.is_paused();
        let is_retimed = !self.definition.has_due_times_of(&definition);
        let record = Record { revision: self.record.revision + 1, ..self.record.clone() };
        *self = Self::restore(record, definition.into());
        cx.record_event(EventKind::Applied, "changed");
        if is_retimed {
            self.record.checked_until = self.record.checked_until.max(cx.date());
        }
        if was_paused != is_paused {
            self.set_suspended(cx, is_paused, None);
        }
    }

    /// Suspends or resumes the schedule. Runs that fall due while it is suspended are dropped.
    pub fn set_suspended(&mut self, cx: &mut Reconciliation, is_on: bool, span: Option<Span>) {
        if let Suspension { is_on: true, until } = self.record.suspension {
            let resumed = until.map_or(cx.now, |until| until.min(cx.now));
            self.record.checked_until =
                self.record.checked_until.max(cx.core.dates().date(resumed));
        }
        self.record.suspension.set(cx, is_on, span);
    }

    pub fn live_runs<'a>(&self, core: &'a Core) -> Vec<&'a JobRecord> {
        let Identity { id, name, namespace, .. } = &self.record.identity;
        let named = core.jobs_named(namespace, name).map(|job| job.record());
        named
            .filter(|job| {
                job.run.ended.is_none()
                    && job.origin.is_some_and(|origin| origin.parent() == Some(*id))
            })
            .collect()
    }

    pub fn max_runs(&self) -> u32 {
        self.definition.max_runs.unwrap_or(TemplateSpec::DEFAULT_MAX_RUNS)
    }

    /// The times at which the schedule will be due, if nothing changes.
    pub fn upcoming(&self, now: Time, dates: &Dates) -> impl Iterator<Item = Date> {
        let Suspension { is_on, until } = self.record.suspension;
        let until = until.map(|until| dates.date(until));
        let (from, end) = if is_on { (until, None) } else { (Some(dates.date(now)), until) };
        let next = |date: &Date| self.record.served.next_after(*date, self.calendar.as_ref()?);
        let all = std::iter::successors(from.map(|from| from.max(self.record.checked_until)), next)
            .skip(1);
        all.take_while(move |due| end.is_none_or(|end| *due < end))
    }

    pub fn trigger(
        &mut self,
        cx: &mut Reconciliation,
        parameters: Parameters,
        key: Option<String>,
    ) -> Result<JobId, Refusal> {
        let mut submission = self.definition.submission.clone();
        parameters.apply_to(&mut submission.spec)?;
        let fit = cx.core.check_fit(&Arc::new(ganger_core::Plan::new(submission.clone())), &[]);
        fit.map_err(|cause| Refusal(cause.without_shrink_hint().to_string()))?;
        self.start(cx, submission, None, key)
    }

    fn start(
        &mut self,
        cx: &mut Reconciliation,
        mut submission: Submission,
        due: Option<Date>,
        key: Option<String>,
    ) -> Result<JobId, Refusal> {
        let live: Vec<_> = self.live_runs(cx.core).iter().map(|run| run.id).collect();
        let overlap =
            self.definition.schedule.as_ref().map_or(Overlap::Allow, |schedule| schedule.overlap);
        match (overlap, live.last()) {
            (Overlap::Forbid, Some(job)) => {
                return refuse(format!("its run {job} has not ended, and runs may not overlap"));
            }
            (Overlap::Allow, _) if live.len() >= self.max_runs() as usize => {
                return refuse(format!("it has {} live runs, which is its max_runs", live.len()));
            }
            _ => {}
        }
        let admitted =
            cx.core.check_admission(&self.record.identity.owner, std::iter::once(&submission));
        admitted.map_err(|error| Refusal(error.to_string()))?;
        let mut after = Vec::new();
        if overlap == Overlap::Replace {
            for job in live {
                cx.cancel(job);
            }
            after.extend(self.live_runs(cx.core).iter().map(|run| Awaited {
                job: run.id,
                name: run.name.clone(),
                condition: JobCondition::Ended,
                any: false,
                has_started: false,
                verdict: None,
                origin: None,
            }));
        }
        submission.origin = Some(Origin::Run { template: self.record.identity.id, due });
        if let Some(due) = due {
            submission.spec.env.insert("GANGER_DUE".into(), due.timestamp().to_string());
        }
        let job = cx.submit(&self.record.identity, submission, key, after);
        let cause = due.map_or("triggered".into(), |due| format!("due at {}", due.timestamp()));
        cx.record_event(EventKind::RunStarted, format!("job {job} was {cause}"));
        self.record.last_run = Some(job);
        Ok(job)
    }

    fn history_limit(&self, has_succeeded: bool) -> Option<u32> {
        let schedule = self.definition.schedule.as_ref()?;
        if has_succeeded { schedule.keep_succeeded } else { schedule.keep_failed }
    }

    /// Keeps track of the finished runs that a history limit applies to.
    pub fn job_changed(&mut self, job: &JobRecord) {
        self.record.finished.retain(|finished| finished.job != job.id);
        let has_succeeded = matches!(job.run.verdict.as_deref(), Some((Verdict::Succeeded, _)));
        if let Some(ended) = job.run.ended
            && self.history_limit(has_succeeded).is_some()
        {
            self.record.finished.push(FinishedRun { job: job.id, has_succeeded, ended });
        }
    }

    /// Starts the run that is due, if one is. Returns the finished runs that are to be removed.
    pub fn reconcile(&mut self, cx: &mut Reconciliation) -> Vec<JobId> {
        if let Some(is_on) = self.record.suspension.due_change(cx) {
            self.set_suspended(cx, is_on, None);
        }
        // Otherwise a clock that was once a year ahead would silence the schedule for a year.
        self.record.checked_until = self.record.checked_until.min(cx.date());
        if let Some(due) = self.take_due(cx) {
            self.start_due(cx, due);
        }
        let mut surplus = self.take_surplus_runs(cx, true);
        surplus.extend(self.take_surplus_runs(cx, false));
        surplus
    }

    /// The latest due time since the last reconciliation, unless it has had its run.
    fn take_due(&mut self, cx: &mut Reconciliation) -> Option<Date> {
        let record = &mut self.record;
        let today = cx.date();
        if record.suspension.is_on {
            return None;
        }
        let calendar = self.calendar.as_ref()?;
        if let Some(next) = record.served.next_after(today, calendar) {
            cx.is_due(cx.core.dates().skew().time(next));
        }
        let latest = Date::from(
            calendar.latest_between(record.checked_until.timestamp(), today.timestamp())?,
        );
        if let Some(first) = record.served.next_after(record.checked_until, calendar)
            && first < latest
        {
            let first = first.timestamp();
            let latest = latest.timestamp();
            cx.record_event(
                EventKind::RunSkipped,
                format!("the runs that were due from {first} until before {latest} were missed"),
            );
        }
        record.checked_until = latest;
        if record.served.contains(latest) {
            return None;
        }
        record.served.add(latest, calendar);
        Some(latest)
    }

    fn start_due(&mut self, cx: &mut Reconciliation, due: Date) {
        let late = cx.date().since(due);
        let window = self.definition.schedule.as_ref().and_then(|schedule| schedule.start_within);
        let started = match window.filter(|window| late > MIN_START_WINDOW.max(*window)) {
            Some(window) => {
                refuse(format!("it is {} late, and must start within {window}", late.rough()))
            }
            None => self.start(cx, self.definition.submission.clone(), Some(due), None),
        };
        if let Err(why) = started {
            cx.record_event(
                EventKind::RunSkipped,
                format!("the run due at {} was skipped: {why}", due.timestamp()),
            );
        }
    }

    /// Gives up the oldest of the runs that succeeded, or of the others, that are over their limit.
    fn take_surplus_runs(&mut self, cx: &mut Reconciliation, has_succeeded: bool) -> Vec<JobId> {
        let is_alike = |finished: &FinishedRun| finished.has_succeeded == has_succeeded;
        let Some(history_limit) = self.history_limit(has_succeeded) else {
            self.record.finished.retain(|finished| !is_alike(finished));
            return Vec::new();
        };
        let alike: Vec<_> = self.record.finished.iter().copied().filter(is_alike).collect();
        let over = &alike[..alike.len().saturating_sub(history_limit as usize)];
        let surplus: Vec<_> = over
            .iter()
            .filter(|run| cx.is_due(run.ended + REMOVAL_DELAY))
            .map(|run| run.job)
            .collect();
        self.record.finished.retain(|finished| !surplus.contains(&finished.job));
        surplus
    }
}
