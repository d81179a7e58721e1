//! `ganger cancel`.

use ganger_api::{Cancel, Job, Part};
use ganger_client::Client;
use ganger_spec::JobId;

use super::filter::{Action, CHOOSERS, Filter};
use crate::{
    args::{Selection, only_for_jobs},
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(id = "jobs", value_name = "JOB", required_unless_present_any = CHOOSERS)]
    targets: Vec<Selection>,
    /// Kill at once, and skip `finally` tasks
    #[arg(long, short)]
    force: bool,
    /// Return only when every process has gone
    #[arg(long, short)]
    wait: bool,
    #[command(flatten)]
    filter: Filter,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let targets =
            self.filter.resolve(client, Action::Cancel, self.targets.clone(), format).await?;
        let mut tally = self.filter.tally(Action::Cancel);
        let mut cancelled = Vec::new();
        for selection in &targets {
            let Selection { target, range } = selection;
            let Part { task, index } = target.part.clone();
            let cancel = Cancel { task, index, indexes: range.clone(), force: self.force };
            if let Some(service) = target.service(client).await? {
                tally.record(self.cancel_operation(client, service.job.id, format).await);
            } else if let Some(job) = tally.record(client.cancel_with(&target.job, &cancel).await) {
                cancelled.push((job, selection));
            }
        }
        // All are told before any is waited for, so that they stop at the same time.
        for (job, selection) in cancelled {
            tally.record(self.report(client, job, selection, format).await);
        }
        Ok(tally.exit())
    }
}

impl Args {
    /// A deploy that was cancelled as asked is no failure of this command.
    async fn cancel_operation(
        &self,
        client: &Client,
        service: JobId,
        format: Format,
    ) -> Result<()> {
        if self.force {
            return Err(only_for_jobs("--force"));
        }
        let service = client.cancel_operation(service).await?;
        follow::parent::wait_or_print(client, &service, self.wait, format).await?;
        Ok(())
    }

    async fn report(
        &self,
        client: &Client,
        mut job: Job,
        selection: &Selection,
        format: Format,
    ) -> Result<()> {
        if self.wait {
            job = follow::job::wait_quietly(client, &job, selection).await?;
        }
        out::even_if_unread(format.print(&job, view::job::headline))
    }
}
