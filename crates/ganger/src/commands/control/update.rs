//! `ganger update`.

use std::num::NonZeroU32;

use ganger_api::JobUpdate;
use ganger_client::Client;
use ganger_spec::{Name, Span};

use crate::{
    args::Target,
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    /// JOB, or JOB/TASK for one task's timeout or parallelism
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
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Self { target: Target { job, part }, priority, timeout, parallelism, queue } = self;
        if part.index.is_some() {
            return Err(Error::input("a replica has no settings of its own"));
        }
        let update = JobUpdate { priority, timeout, parallelism, task: part.task, queue };
        let updated = client.update(&job, &update).await?;
        out::even_if_unread(format.print(&updated, |updated| {
            let mut lines =
                vec![format!("{} has {}", view::job::title(&updated.job), describe(&update))];
            lines.extend(updated.binding_limits.iter().map(|limit| format!("  {}", limit.message)));
            lines.join("\n")
        }))?;
        Ok(Exit::SUCCESS)
    }
}

fn describe(update: &JobUpdate) -> String {
    let of_task = update.task.as_ref().map(|task| format!(" for {task}")).unwrap_or_default();
    let changes = [
        update.priority.map(|priority| format!("priority {priority}")),
        update.timeout.map(|timeout| format!("timeout {timeout}{of_task}")),
        update.parallelism.map(|most| format!("parallelism {most}{of_task}")),
        update.queue.as_ref().map(|queue| format!("queue {queue}")),
    ];
    changes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
