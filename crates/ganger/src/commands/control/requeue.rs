//! `ganger requeue`.

use ganger_api::{Job, JobState};
use ganger_client::Client;
use ganger_spec::JobRef;

use super::filter::{Action, CHOOSERS, Filter};
use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, out},
    view::{self, words},
};

#[derive(clap::Args)]
pub struct Args {
    /// Ids or names
    #[arg(value_name = "JOB", required_unless_present_any = CHOOSERS)]
    jobs: Vec<JobRef>,
    #[command(flatten)]
    filter: Filter,
}

impl ClientCommand for Args {
    /// It waits for nothing to stop, since it may itself be a part of the job.
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let mut tally = self.filter.tally(Action::Requeue);
        let named = self.jobs.into_iter().map(Into::into).collect();
        for selection in self.filter.resolve(client, Action::Requeue, named, format).await? {
            if let Some(job) = tally.record(client.requeue(&selection.target.job).await) {
                out::even_if_unread(format.print(&job, describe))?;
            }
        }
        Ok(tally.exit())
    }
}

fn describe(job: &Job) -> String {
    let title = view::job::title(job);
    if job.state == JobState::Running && job.replicas.running > 0 {
        format!("{title} is being requeued")
    } else {
        format!("{title} is {}, with no attempt to stop", words::word(job.state))
    }
}
