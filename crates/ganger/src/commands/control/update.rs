//! `ganger update`.

use std::{collections::BTreeMap, num::NonZeroU32};

use ganger_api::{JobUpdate, UpdatedJob};
use ganger_client::Client;
use ganger_spec::{Concurrency, JobCondition, JobRef, Name, Span};
use jiff::Timestamp;

use super::new_resources::{self, NewResources};
use crate::{
    args::{Target, awaited_job, concurrency, pair, start_time},
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args(["cpu", "memory", "gpu", "resource"]))]
pub struct Args {
    /// JOB, or JOB/TASK for one task's timeout, parallelism or resources
    #[arg(value_name = "JOB")]
    target: Target,
    /// Higher goes first within the job's queue
    #[arg(long, value_name = "N", allow_negative_numbers = true, group = "change")]
    priority: Option<i32>,
    /// For the whole job, counted from its first launch; or for each attempt of JOB/TASK
    #[arg(long, value_name = "DURATION", group = "change")]
    timeout: Option<Span>,
    /// Run at most this many replicas of each array at once; what runs goes on
    #[arg(long, value_name = "N", group = "change")]
    parallelism: Option<NonZeroU32>,
    /// Move it, with all that it holds
    #[arg(long, value_name = "NAME", group = "change")]
    queue: Option<Name>,
    /// Keep the job and its logs this long after its end; also for a finished job
    #[arg(long, value_name = "DURATION", group = "change")]
    ttl: Option<Span>,
    /// Run at most N of your jobs with this key at once; what runs goes on [default N: 1]
    #[arg(long, value_name = "KEY[=N]", value_parser = concurrency, group = "change")]
    concurrency: Option<Concurrency>,
    /// Start no sooner than this: 2027-03-14T09:00, 09:00, or a delay such as 90m or 0s
    #[arg(long, value_name = "TIME", value_parser = start_time, group = "change")]
    at: Option<Timestamp>,
    /// Wait for these jobs, in place of all that it waited for
    #[arg(long, value_name = "JOB[:CONDITION]", value_parser = awaited_job, group = "change")]
    after: Vec<(JobRef, JobCondition)>,
    /// Like --after, but any one of these jobs is enough
    #[arg(long, value_name = "JOB[:CONDITION]", value_parser = awaited_job, group = "change")]
    after_any: Vec<(JobRef, JobCondition)>,
    /// Wait for no other job
    #[arg(long, conflicts_with_all = ["after", "after_any"], group = "change")]
    no_after: bool,
    /// Set a label
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String, String>, group = "change")]
    label: Vec<(String, String)>,
    /// Remove a label
    #[arg(long, value_name = "NAME", group = "change")]
    remove_label: Vec<String>,
    #[command(flatten, next_help_heading = "Resources, for the replicas that have yet to start")]
    resources: NewResources,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Self {
            target: Target { job, part },
            priority,
            timeout,
            parallelism,
            queue,
            ttl,
            concurrency,
            at,
            after,
            after_any,
            no_after,
            label,
            remove_label,
            resources,
        } = self;
        if part.index.is_some() {
            return Err(Error::input("a replica has no settings of its own"));
        }
        let mut labels = BTreeMap::from_iter(remove_label.into_iter().map(|name| (name, None)));
        labels.extend(label.into_iter().map(|(name, value)| (name, Some(value))));
        let update = JobUpdate {
            priority,
            timeout,
            parallelism,
            task: part.task,
            queue,
            ttl,
            resources: resources.into(),
            concurrency,
            at,
            after: (no_after || !after.is_empty()).then(|| after.into_iter().collect()),
            after_any: (!after_any.is_empty()).then(|| after_any.into_iter().collect()),
            labels,
        };
        let updated = client.update(&job, &update).await?;
        out::even_if_unread(format.print(&updated, |updated| {
            let mut lines = vec![format!(
                "{} has {}",
                view::job::title(&updated.job),
                describe(&update, updated)
            )];
            lines.extend(updated.binding_limits.iter().map(|limit| format!("  {}", limit.message)));
            lines.join("\n")
        }))?;
        Ok(Exit::SUCCESS)
    }
}

fn describe(update: &JobUpdate, updated: &UpdatedJob) -> String {
    let of_task = update.task.as_ref().map(|task| format!(" for {task}")).unwrap_or_default();
    let changes = [
        update.priority.map(|priority| format!("priority {priority}")),
        update.timeout.map(|timeout| format!("timeout {timeout}{of_task}")),
        update.parallelism.map(|most| format!("parallelism {most}{of_task}")),
        update.queue.as_ref().map(|queue| format!("queue {queue}")),
        update.ttl.map(|ttl| format!("ttl {ttl}")),
        update.concurrency.as_ref().map(|new| format!("concurrency {}={}", new.key, new.limit)),
        update.at.map(|at| format!("earliest start {at:.0}")),
        describe_awaited(update),
        new_resources::describe(&update.resources, updated),
    ];
    let labels = update.labels.iter().map(|(name, value)| match value {
        Some(value) => format!("label {name}={value}"),
        None => format!("no label {name}"),
    });
    changes.into_iter().flatten().chain(labels).collect::<Vec<_>>().join(", ")
}

fn describe_awaited(update: &JobUpdate) -> Option<String> {
    if update.after.is_none() && update.after_any.is_none() {
        return None;
    }
    let count = update.after.iter().chain(&update.after_any).map(BTreeMap::len).sum::<usize>();
    Some(match count {
        0 => "no dependencies".into(),
        1 => "1 dependency".into(),
        _ => format!("{count} dependencies"),
    })
}
