//! `scontrol update`.

use std::num::NonZeroU32;

use ganger_api::JobUpdate;
use ganger_client::Client;
use ganger_spec::{Concurrency, Name, Span};
use jiff::ZonedDateTime;

use super::control::{FINISHED, for_each_job};
use crate::{
    commands::{Invocation, filter::job_names},
    error::{Error, Result},
    job::{Label, Labels, task_name},
    records::{Record, State},
    submit::{Gates, Needs},
    values::{Dependencies, Elapsed, Mebibytes, Tense, TimeLimit, number, parse_date},
};

/// What is to be changed in each job.
#[derive(Default)]
struct Changes {
    /// What does not depend on the job.
    same: JobUpdate,
    time_limit: Option<(Adjustment, TimeLimit)>,
    dependencies: Option<Dependencies>,
    throttle: Option<u32>,
}

#[derive(Clone, Copy)]
enum Adjustment {
    Set,
    Add,
    Subtract,
}

pub async fn run(call: &Invocation<'_>, words: &[String]) -> Result<u8> {
    let mut changes = Changes::default();
    let mut lists = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let (key, value) =
            word.split_once('=').unwrap_or_else(|| (word, words.next().map_or("", String::as_str)));
        match key.to_ascii_lowercase().as_str() {
            "job" | "jobid" => lists.push(value),
            key => {
                if !changes.set(key, value)? {
                    return Err(Error::plain(format!(
                        "Update of this parameter is not supported: {word}\nRequest aborted"
                    )));
                }
            }
        }
    }
    let names = job_names(lists.into_iter(), "Invalid job id")?;
    if names.is_empty() {
        return Err(Error::plain("No valid entity in update command: it needs JobId=JOB"));
    }
    let client = call.client()?;
    for_each_job(&client, &names, async |record| changes.apply(call, &client, record).await).await
}

impl Changes {
    /// Returns whether there is such a setting.
    fn set(&mut self, key: &str, value: &str) -> Result<bool> {
        let invalid = |name| Error::failed(format!("Invalid {name} value"));
        let text = Some(value).filter(|text| !text.is_empty());
        let update = &mut self.same;
        match key {
            "timelimit" | "timelimit+" | "timelimit-" => {
                let written = format!("{}{value}", &key["timelimit".len()..]);
                let (adjustment, time) = match written.split_at_checked(1) {
                    Some(("+", time)) => (Adjustment::Add, time),
                    Some(("-", time)) if time != "1" || key != "timelimit" => {
                        (Adjustment::Subtract, time)
                    }
                    _ => (Adjustment::Set, value),
                };
                self.time_limit =
                    Some((adjustment, TimeLimit::parse(time).ok_or_else(|| invalid("TimeLimit"))?));
            }
            "name" | "jobname" => set_label(update, Label::Name, text),
            "comment" => set_label(update, Label::Comment, text),
            "account" => set_label(update, Label::Account, text),
            "partition" => {
                update.queue = Some(value.parse::<Name>().map_err(|_| invalid("Partition"))?);
                set_label(update, Label::Partition, None);
            }
            "starttime" | "eligibletime" => {
                let time = parse_date(value, Tense::Future, &ZonedDateTime::now())
                    .ok_or_else(|| invalid("StartTime"))?;
                update.at = Some(time);
                set_label(update, Label::Begin, Some(&time.to_string()));
            }
            "nice" => {
                update.priority =
                    Some(value.parse::<i32>().map_err(|_| invalid("Nice"))?.saturating_neg())
            }
            "priority" => update.priority = Some(value.parse().map_err(|_| invalid("Priority"))?),
            "minmemorynode" => {
                update.resources.memory =
                    Some(Mebibytes::parse(value).ok_or_else(|| invalid("MinMemoryNode"))?.bytes());
                set_label(update, Label::MemoryPerCpu, None);
            }
            "dependency" => {
                self.dependencies =
                    Some(Dependencies::parse(value).ok_or_else(|| invalid("Dependency"))?)
            }
            "arraytaskthrottle" => {
                self.throttle = Some(number(value).ok_or_else(|| invalid("ArrayTaskThrottle"))?)
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    async fn apply(&self, call: &Invocation<'_>, client: &Client, record: &Record) -> Result<()> {
        if record.state.is_final() {
            return Err(Error::plain(FINISHED));
        }
        let mut update = self.same.clone();
        if record.state != State::Pending && (update.at.is_some() || self.dependencies.is_some()) {
            return Err(Error::plain("Job is no longer pending execution"));
        }
        if let Some((adjustment, given)) = self.time_limit {
            update.timeout = Some(adjusted(record.time_limit(), adjustment, given)?);
            // A job of Slurm's has its limit afresh for each run.
            update.task = record.job.labels.origin().map(|_| task_name());
        }
        if let Some(throttle) = self.throttle.filter(|_| record.element.is_some()) {
            let limit = NonZeroU32::new(throttle);
            set_label(
                &mut update,
                Label::Throttle,
                limit.map(|limit| limit.to_string()).as_deref(),
            );
            let key = format!("array/{}", record.array());
            update.concurrency = Some(Concurrency { key, limit: limit.unwrap_or(NonZeroU32::MAX) });
        }
        if let Some(dependencies) = &self.dependencies {
            let needs =
                Needs::look_up(Some(client), dependencies, record.name(), Some(record.id()))
                    .await?;
            let mut gates = Gates::new(Some(record.job.queue.clone()));
            let conditions = gates.conditions(&needs, &[record.index()]).remove(0);
            if !gates.jobs.is_empty() {
                client.submit(&call.frontend.request(client, gates.jobs)?.into()).await?;
            }
            (update.after, update.after_any) = (Some(conditions.all), Some(conditions.any));
            let shown = Some(needs.shown.to_string()).filter(|text| !text.is_empty());
            set_label(&mut update, Label::Dependency, shown.as_deref());
        }
        client.update(&record.reference(), &update).await?;
        Ok(())
    }
}

fn set_label(update: &mut JobUpdate, label: Label, value: Option<&str>) {
    update.labels.insert(label.key().into(), value.map(|text| Label::cut(text).into()));
}

fn adjusted(present: TimeLimit, adjustment: Adjustment, given: TimeLimit) -> Result<Span> {
    let limit = match (adjustment, present, given) {
        (Adjustment::Set, ..) => return Ok(given.timeout().unwrap_or(Span::MAX)),
        (Adjustment::Add, TimeLimit::Of(Elapsed(had)), TimeLimit::Of(Elapsed(more))) => {
            Some(had + more)
        }
        (Adjustment::Subtract, TimeLimit::Of(Elapsed(had)), TimeLimit::Of(Elapsed(less))) => {
            had.checked_sub(less)
        }
        _ => None,
    };
    let seconds = limit
        .filter(|seconds| *seconds > 0)
        .ok_or_else(|| Error::failed("Invalid TimeLimit value"))?;
    Ok(Span::secs(seconds).min(Span::MAX))
}
