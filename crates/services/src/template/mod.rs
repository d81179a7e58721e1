//! A stored job. It runs when it is triggered, and when its schedule, if it has one, is due.

mod parameters;
mod served;

use std::sync::Arc;

use ganger_core::{Awaited, Core, Date, Dates, JobRecord, Origin, Submission, Time, Verdict};
use ganger_spec::{Calendar, Condition, JobId, Overlap, Schedule, Span, TemplateSpec};
pub use parameters::Parameters;
use serde::{Deserialize, Serialize};

use self::served::Served;
use crate::{Identity, Kind, Reconciliation, Refusal, Suspension, is_same, refuse};

/// A run that is over the history's limit stays this long, for those who wait on it.
const LAST_LOOK: Span = Span::secs(2);
/// Even a `start_within` of zero allows for the time that it takes to notice.
const SHORTEST_WINDOW: Span = Span::secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    /// Of one run.
    pub submission: Submission,
    pub schedule: Option<Schedule>,
    pub max_runs: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    /// Counts the definitions that it has had.
    pub revision: u32,
    pub suspension: Suspension,
    /// Due times up to this are dealt with. It goes back only with the clock.
    pub dealt_with: Date,
    #[serde(default, skip_serializing_if = "Served::is_empty")]
    served: Served,
    pub last_run: Option<JobId>,
    /// The finished runs that a history limit applies to, oldest first.
    kept: Vec<Kept>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Kept {
    job: JobId,
    has_succeeded: bool,
    ended: Time,
}

#[derive(Debug)]
pub struct Template {
    pub record: Record,
    pub definition: Arc<Definition>,
    /// `None` also if its time zone is no longer known.
    pub calendar: Option<Calendar>,
}

impl Template {
    pub fn restore(record: Record, definition: Arc<Definition>) -> Self {
        let calendar = definition.schedule.as_ref().and_then(|it| Calendar::of(it).ok());
        Self { record, definition, calendar }
    }

    pub fn create(pass: &mut Reconciliation, identity: Identity, definition: Definition) -> Self {
        let suspension = Suspension {
            is_on: definition.schedule.as_ref().is_some_and(|it| it.paused),
            until: None,
        };
        let record = Record {
            identity,
            revision: 1,
            suspension,
            dealt_with: pass.date(),
            served: Served::default(),
            last_run: None,
            kept: Vec::new(),
        };
        pass.note(Kind::Applied, "created");
        Self::restore(record, definition.into())
    }

    pub fn is_as(&self, new: &Definition) -> bool {
        let old = &self.definition;
        is_same(&old.submission, &new.submission)
            && (&old.schedule, old.max_runs) == (&new.schedule, new.max_runs)
    }

    /// Runs that are live go on as they are.
    pub fn replace(&mut self, pass: &mut Reconciliation, definition: Definition) {
        let [was_paused, is_paused] = [&*self.definition, &definition]
            .map(|it| it.schedule.as_ref().is_some_and(|it| it.paused));
        let record = Record { revision: self.record.revision + 1, ..self.record.clone() };
        let timing = |it: &Definition| {
            it.schedule.as_ref().map(|it| (it.cron.clone(), it.time_zone.clone()))
        };
        let is_retimed = timing(&self.definition) != timing(&definition);
        *self = Self::restore(record, definition.into());
        pass.note(Kind::Applied, "changed");
        if is_retimed {
            self.record.dealt_with = self.record.dealt_with.max(pass.date());
        }
        if was_paused != is_paused {
            self.set_suspended(pass, is_paused, None);
        }
    }

    /// What falls due while it is suspended is dropped.
    pub fn set_suspended(&mut self, pass: &mut Reconciliation, is_on: bool, span: Option<Span>) {
        if let Suspension { is_on: true, until } = self.record.suspension {
            let resumed = until.map_or(pass.now, |until| until.min(pass.now));
            self.record.dealt_with = self.record.dealt_with.max(pass.core.dates().date(resumed));
        }
        self.record.suspension.set(pass, is_on, span);
    }

    pub fn live_runs<'a>(&self, core: &'a Core) -> Vec<&'a JobRecord> {
        let Identity { id, name, namespace, .. } = &self.record.identity;
        let named = core.jobs_named(namespace, name).map(|job| job.record());
        named
            .filter(|it| it.run.ended.is_none() && it.origin.is_some_and(|it| it.maker() == *id))
            .collect()
    }

    pub fn max_runs(&self) -> u32 {
        self.definition.max_runs.unwrap_or(TemplateSpec::DEFAULT_MAX_RUNS)
    }

    /// The times at which it will be due, as things stand.
    pub fn upcoming(&self, now: Time, dates: &Dates) -> impl Iterator<Item = Date> {
        let Suspension { is_on, until } = self.record.suspension;
        let (now, until) = (dates.date(now), until.map(|until| dates.date(until)));
        let (from, end) = if is_on { (until, None) } else { (Some(now), until) };
        let next = |date: &Date| self.record.served.next_after(*date, self.calendar.as_ref()?);
        let all =
            std::iter::successors(from.map(|from| from.max(self.record.dealt_with)), next).skip(1);
        all.take_while(move |due| end.is_none_or(|end| *due < end))
    }

    pub fn trigger(
        &mut self,
        pass: &mut Reconciliation,
        parameters: Parameters,
        key: Option<String>,
    ) -> Result<JobId, Refusal> {
        let mut submission = self.definition.submission.clone();
        parameters.apply_to(&mut submission.spec)?;
        let fit = pass.core.check_fit(&Arc::new(ganger_core::Plan::new(submission.clone())), &[]);
        fit.map_err(|cause| Refusal(cause.without_shrink_hint().to_string()))?;
        self.start(pass, submission, None, key)
    }

    fn start(
        &mut self,
        pass: &mut Reconciliation,
        mut submission: Submission,
        due: Option<Date>,
        key: Option<String>,
    ) -> Result<JobId, Refusal> {
        let live: Vec<_> = self.live_runs(pass.core).iter().map(|run| run.id).collect();
        let overlap = self.definition.schedule.as_ref().map_or(Overlap::Allow, |it| it.overlap);
        match (overlap, live.last()) {
            (Overlap::Forbid, Some(job)) => {
                return refuse(format!("its run {job} has not ended, and runs may not overlap"));
            }
            (Overlap::Allow, _) if live.len() >= self.max_runs() as usize => {
                return refuse(format!("it has {} live runs, which is its max_runs", live.len()));
            }
            _ => {}
        }
        let admitted = pass
            .core
            .check_admission(&self.record.identity.owner, std::iter::once(&submission.spec));
        admitted.map_err(|error| Refusal(error.to_string()))?;
        let mut after = Vec::new();
        if overlap == Overlap::Replace {
            live.iter().for_each(|job| pass.cancel(*job));
            after.extend(self.live_runs(pass.core).iter().map(|run| Awaited {
                job: run.id,
                name: run.name.clone(),
                condition: Condition::Ended,
                verdict: None,
                origin: None,
            }));
        }
        submission.origin = Some(Origin::Run { template: self.record.identity.id, due });
        if let Some(due) = due {
            submission.spec.env.insert("GANGER_DUE".into(), due.timestamp().to_string());
        }
        let job = pass.submit(&self.record.identity, submission, key, after);
        let cause = due.map_or("triggered".into(), |due| format!("due at {}", due.timestamp()));
        pass.note(Kind::RunStarted, format!("job {job} was {cause}"));
        self.record.last_run = Some(job);
        Ok(job)
    }

    fn limit(&self, has_succeeded: bool) -> Option<u32> {
        let schedule = self.definition.schedule.as_ref()?;
        if has_succeeded { schedule.keep_succeeded } else { schedule.keep_failed }
    }

    pub fn hear(&mut self, job: &JobRecord) {
        self.record.kept.retain(|kept| kept.job != job.id);
        let has_succeeded = matches!(job.run.verdict, Some((Verdict::Succeeded, _)));
        let ended = job.run.ended.filter(|_| self.limit(has_succeeded).is_some());
        self.record.kept.extend(ended.map(|ended| Kept { job: job.id, has_succeeded, ended }));
    }

    /// Starts the run that is due, if one is. Returns the finished runs that are to be removed.
    pub fn tend(&mut self, pass: &mut Reconciliation) -> Vec<JobId> {
        if let Some(is_on) = self.record.suspension.due(pass) {
            self.set_suspended(pass, is_on, None);
        }
        // Otherwise a clock that was once a year ahead would silence the schedule for a year.
        self.record.dealt_with = self.record.dealt_with.min(pass.date());
        if let Some(due) = self.take_due(pass) {
            self.start_due(pass, due);
        }
        [true, false].into_iter().flat_map(|has_succeeded| self.trim(pass, has_succeeded)).collect()
    }

    /// The latest due time that has come since the last look, unless it has had its run.
    fn take_due(&mut self, pass: &mut Reconciliation) -> Option<Date> {
        let (record, today) = (&mut self.record, pass.date());
        if record.suspension.is_on {
            return None;
        }
        let calendar = self.calendar.as_ref()?;
        if let Some(next) = record.served.next_after(today, calendar) {
            pass.has_come(pass.core.dates().skew().time(next));
        }
        let latest =
            Date::from(calendar.latest_between(record.dealt_with.timestamp(), today.timestamp())?);
        if let Some(first) = record.served.next_after(record.dealt_with, calendar)
            && first < latest
        {
            let (first, latest) = (first.timestamp(), latest.timestamp());
            pass.note(
                Kind::RunSkipped,
                format!("the runs that were due from {first} until before {latest} were missed"),
            );
        }
        record.dealt_with = latest;
        if record.served.contains(latest) {
            return None;
        }
        record.served.add(latest, calendar);
        Some(latest)
    }

    fn start_due(&mut self, pass: &mut Reconciliation, due: Date) {
        let (late, window) = (
            pass.date().since(due),
            self.definition.schedule.as_ref().and_then(|it| it.start_within),
        );
        let started = match window.filter(|window| late > SHORTEST_WINDOW.max(*window)) {
            Some(window) => {
                refuse(format!("it is {} late, and must start within {window}", late.rough()))
            }
            None => self.start(pass, self.definition.submission.clone(), Some(due), None),
        };
        if let Err(why) = started {
            pass.note(
                Kind::RunSkipped,
                format!("the run due at {} was skipped: {why}", due.timestamp()),
            );
        }
    }

    fn trim(&mut self, pass: &mut Reconciliation, has_succeeded: bool) -> Vec<JobId> {
        let is_alike = |kept: &Kept| kept.has_succeeded == has_succeeded;
        let Some(limit) = self.limit(has_succeeded) else {
            self.record.kept.retain(|kept| !is_alike(kept));
            return Vec::new();
        };
        let alike: Vec<_> = self.record.kept.iter().copied().filter(is_alike).collect();
        let over = &alike[..alike.len().saturating_sub(limit as usize)];
        let surplus: Vec<_> =
            over.iter().filter(|it| pass.has_come(it.ended + LAST_LOOK)).map(|it| it.job).collect();
        self.record.kept.retain(|kept| !surplus.contains(&kept.job));
        surplus
    }
}
