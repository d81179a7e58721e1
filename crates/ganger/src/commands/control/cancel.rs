//! `ganger cancel`.

use ganger_api::{Job, Part};
use ganger_client::Client;
use ganger_spec::JobId;

use super::tally::Tally;
use crate::{
    args::{Target, only_for_jobs},
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(required = true, value_name = "JOB")]
    targets: Vec<Target>,
    /// Kill at once, and skip `finally` tasks
    #[arg(long, short)]
    force: bool,
    /// Return only when every process has gone
    #[arg(long, short)]
    wait: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let mut tally = Tally::default();
        let mut cancelled = Vec::new();
        for target in &self.targets {
            if let Some(service) = target.service(client).await? {
                tally.record(self.cancel_operation(client, service.job.id, format).await);
            } else if let Some(job) =
                tally.record(client.cancel(&target.job, &target.part, self.force).await)
            {
                cancelled.push((job, &target.part));
            }
        }
        // All are told before any is waited for, so that they stop at the same time.
        for (job, part) in cancelled {
            tally.record(self.report(client, job, part, format).await);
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
        part: &Part,
        format: Format,
    ) -> Result<()> {
        if self.wait {
            job = follow::job::wait_quietly(client, &job, part).await?;
        }
        out::even_if_unread(format.print(&job, view::job::headline))
    }
}
