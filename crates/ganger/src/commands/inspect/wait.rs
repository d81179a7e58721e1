//! `ganger wait`.

use futures_util::{StreamExt, stream};
use ganger_api::{JobDetail, Kind, Parent, TASKS_WATCHED};
use ganger_client::Client;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    follow::job::{Ending, MOST_FOLLOWED},
    output::{Format, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(required = true, value_name = "JOB")]
    targets: Vec<Selection>,
}

/// What a target meant when the command began. Later, its name could mean another job or run.
enum Bound {
    Job(Box<JobDetail>, Selection),
    Service(Box<Parent>),
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let mut jobs = Vec::new();
        let mut services = Vec::new();
        for target in self.targets {
            match bind(client, target).await? {
                Bound::Job(detail, selection) => jobs.push((*detail, selection)),
                Bound::Service(service) => services.push(service),
            }
        }
        let progress = &follow::job::progress(format);
        let wait = async |(detail, selection): (JobDetail, Selection)| {
            if selection.target.part.task.is_none() && detail.job.state.is_final() {
                return Ok(Ending::of_job(detail));
            }
            follow::job::ending(client, &detail.job, &selection, progress).await
        };
        let endings: Vec<_> = stream::iter(jobs).map(wait).buffered(MOST_FOLLOWED).collect().await;
        let mut exit = Exit::SUCCESS;
        for ending in endings {
            let reported = ending.and_then(|ending| ending.report(format));
            exit = exit.max(reported.unwrap_or_else(out::report));
        }
        for service in services {
            exit = exit.max(follow::parent::wait_for_latest(client, &service, format).await?);
        }
        Ok(exit)
    }
}

async fn bind(client: &Client, selection: Selection) -> Result<Bound> {
    let Target { job, part } = &selection.target;
    let found = client.job_detail(job, part.task.clone(), TASKS_WATCHED).await;
    // A service's instances are jobs that have its name.
    let may_be_service = match &found {
        Ok(detail) => detail.job.kind == Kind::Instance && job.id().is_none(),
        Err(_) => true,
    };
    if may_be_service
        && let Some(parent) = client.find_parent(job).await?
        && parent.service.is_some()
    {
        return Ok(Bound::Service(parent.into()));
    }
    Ok(Bound::Job(found?.into(), selection))
}
