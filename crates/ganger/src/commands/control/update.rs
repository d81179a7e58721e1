//! `ganger update`.

use std::num::NonZeroU32;

use ganger_api::{JobUpdate, UpdatedJob};
use ganger_client::Client;
use ganger_spec::{Name, Span};

use super::new_resources::{self, NewResources};
use crate::{
    args::Target,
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
            resources,
        } = self;
        if part.index.is_some() {
            return Err(Error::input("a replica has no settings of its own"));
        }
        let update = JobUpdate {
            priority,
            timeout,
            parallelism,
            task: part.task,
            queue,
            ttl,
            resources: resources.into(),
            ..JobUpdate::default()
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
        new_resources::describe(&update.resources, updated),
    ];
    changes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
