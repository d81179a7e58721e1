//! Reconciles a Volcano CronJob. A job's name comes from its time, so none is made twice.

use std::{sync::Arc, time::Duration};

use ganger_spec::{Calendar, Overlap, Schedule};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Next, Reconciler,
    children::{Children, NewChild, phase},
    until,
};
use crate::{
    context::{Context, Result, on_thread},
    object::{Object, Run, stamp, time},
    prepare,
    scheduler::Scheduler,
    status,
};

/// The annotation that holds the time for which a job was made.
const SCHEDULED: &str = "volcano.sh/cronjob-scheduled-timestamp";

/// Makes a CronJob's jobs when they are due, and deletes those beyond its history limits.
pub struct Cron<'a, S: Scheduler> {
    cx: &'a Context<S>,
    claim: Option<Run>,
    children: Children<'a, S>,
    /// The status as it was last written.
    status: Value,
}

impl<S: Scheduler> Reconciler for Cron<'_, S> {
    async fn reconcile(&mut self, cron: &Arc<Object>) -> Result<Next> {
        if self.cx.hold(cron, &mut self.claim).await?.is_none() {
            return Ok(None);
        }
        let checked = Arc::clone(cron);
        let (schedule, calendar) = match on_thread(move || read(&checked)).await? {
            Ok(read) => read,
            Err(fault) => {
                self.children.warn(cron, "Failed", fault).await;
                return Ok(None);
            }
        };
        let mut jobs = self.children.list(cron).await?;
        jobs.sort_by_key(scheduled);
        let mut last = time(&self.status["lastScheduleTime"]).max(jobs.last().and_then(scheduled));
        let (finished, mut active): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| status::finished_at(job).is_some());

        let now = Timestamp::now();
        let since = last.or(time(cron.metadata("creationTimestamp")));
        let due = calendar.latest_between(since.unwrap_or(now), now);
        let is_in_time = |due: &Timestamp| {
            let late = now.duration_since(*due).unsigned_abs().as_secs();
            schedule.start_within.is_none_or(|most| late <= Duration::from(most).as_secs())
        };
        let is_held =
            schedule.paused || (schedule.overlap == Overlap::Forbid && !active.is_empty());
        if !is_held
            && let Some(due) = due
            && is_in_time(&due)
        {
            let name = format!("{}-{}", cron.name(), due.as_second() / 60);
            // Names have room for one job a minute.
            if finished.iter().chain(&active).all(|job| job.name() != name) {
                if schedule.overlap == Overlap::Replace {
                    for job in std::mem::take(&mut active) {
                        self.children.delete(&job).await?;
                    }
                }
                let child = NewChild {
                    name: &name,
                    template: &cron.spec()["jobTemplate"],
                    labels: Value::Null,
                    annotations: json!({SCHEDULED: stamp(due)}),
                };
                match self.children.create(cron, child).await? {
                    Ok(job) => active.push(job),
                    Err(why) => self.children.warn(cron, "FailedCreate", why).await,
                }
            }
            last = Some(due);
        }

        let (succeeded, failed): (Vec<_>, Vec<_>) =
            finished.iter().partition(|job| phase(job) == "Completed");
        let success = succeeded.iter().filter_map(|job| status::finished_at(job)).max();
        let mut status = json!({
            "active": active.iter().map(Object::reference).collect::<Value>(),
            "lastScheduleTime": last.map(stamp),
            "lastSuccessfulTime": success.max(time(&self.status["lastSuccessfulTime"])).map(stamp),
        });
        status::drop_empty_fields(&mut status);
        self.cx.set_status(cron, &mut self.status, status).await?;
        for (jobs, kept) in [(succeeded, schedule.keep_succeeded), (failed, schedule.keep_failed)] {
            for job in &jobs[..jobs.len().saturating_sub(kept.unwrap_or(u32::MAX) as usize)] {
                self.children.delete(job).await?;
            }
        }
        if schedule.paused {
            return Ok(None);
        }
        Ok(calendar.next_after(now).map(until))
    }

    async fn changed(&mut self) {
        self.children.changed().await;
    }
}

impl<'a, S: Scheduler> Cron<'a, S> {
    pub fn new(cx: &'a Context<S>, cron: &Object) -> Self {
        Self { cx, claim: None, children: Children::of(cx, cron), status: cron.status().clone() }
    }
}

fn read(cron: &Object) -> std::result::Result<(Schedule, Calendar), String> {
    let job = prepare::translated(cron, &[])?.take_job()?;
    let schedule = job.schedule.ok_or("spec.schedule: is required")?;
    let calendar = Calendar::of(&schedule).map_err(|(_, fault)| format!("spec: {fault}"))?;
    Ok((schedule, calendar))
}

fn scheduled(job: &Object) -> Option<Timestamp> {
    job.annotation(SCHEDULED).parse().ok()
}
