//! `ganger rm`.

use ganger_api::{ErrorKind, Job, Parent, Part};
use ganger_client::Client;
use ganger_spec::JobRef;

use super::filter::{Action, CHOOSERS, Filter};
use crate::{
    commands::ClientCommand,
    error::{Error, Exit, Result},
    follow,
    output::{Format, out},
    view,
};

#[derive(clap::Args)]
pub struct Args {
    /// Ids or names
    #[arg(value_name = "JOB", required_unless_present_any = CHOOSERS)]
    jobs: Vec<JobRef>,
    /// Cancel a job that has not ended, and wait for it first
    #[arg(long, short)]
    force: bool,
    #[command(flatten)]
    filter: Filter,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let print = |job: Job| {
            out::even_if_unread(
                format.print(&job, |job| format!("removed {}", view::job::title(job))),
            )
        };
        let action = if self.force { Action::RemoveByForce } else { Action::Remove };
        let named = self.jobs.into_iter().map(Into::into).collect();
        let chosen = self.filter.resolve(client, action, named, format).await?;
        let mut tally = self.filter.tally(action);
        let mut cancelled = Vec::new();
        for job in chosen.iter().map(|selection| &selection.target.job) {
            if let Some(parent) = client.find_parent(job).await? {
                tally.record(remove_parent(client, &parent, format).await);
                continue;
            }
            match client.remove(job).await {
                Err(error) if self.force && error.is(ErrorKind::Conflict) => {
                    if let Some(job) =
                        tally.record(client.cancel(job, &Part::default(), false).await)
                    {
                        cancelled.push(job);
                    }
                }
                removed => {
                    tally.record(removed.map_err(Error::from).and_then(print));
                }
            }
        }
        for job in cancelled {
            tally.record(remove_once_ended(client, job).await.and_then(print));
        }
        Ok(tally.exit())
    }
}

async fn remove_parent(client: &Client, parent: &Parent, format: Format) -> Result<()> {
    client.remove_parent(parent.job.id).await?;
    client.wait_until_stopped(parent.job.id).await?;
    let line = format!("removed {}", view::parent::title(&parent.job));
    out::even_if_unread(format.print(parent, |_| line))
}

/// A job that somebody else removes meanwhile counts as removed.
async fn remove_once_ended(client: &Client, job: Job) -> Result<Job> {
    let removal = async || -> Result<Job> {
        follow::job::wait_quietly(client, &job, &JobRef::from(job.id).into()).await?;
        Ok(client.remove(&job.id.into()).await?)
    };
    match removal().await {
        Err(error) if error.is(ErrorKind::NotFound) => Ok(job),
        removed => removed,
    }
}
