//! `ganger events`.

use ganger_api::{Event, Part};
use jiff::tz::TimeZone;

use crate::{
    client::{Client, Events},
    error::{Exit, Result},
    target::Target,
    view::{Format, job::event_line, words},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX [default: the last 100 events of all jobs]
    #[arg(value_name = "JOB")]
    target: Option<Target>,
    /// Go on: until the job has ended, or without end if none is named
    #[arg(long, short)]
    follow: bool,
}

pub async fn events(client: &Client, args: Args, format: Format) -> Result<Exit> {
    if let Some(target) = &args.target
        && let Some(standing) = super::standing::of(client, target).await?
    {
        return super::standing::events(client, standing.job.id, args.follow, format).await;
    }
    let (job, part) = match args.target {
        Some(Target { job, part }) => {
            (Some(client.job(&job, part.task.clone(), 0).await?.job.id), part)
        }
        None => (None, Part::default()),
    };
    let zone = TimeZone::system();
    let mut events = Events::new(client, job, args.follow);
    while let Some(event) = events.next().await? {
        if concerns(&event, &part) {
            format
                .print(&event, |it| words::history(it.at, &zone, event_line(it), it.by.as_ref()))?;
        }
    }
    Ok(Exit::SUCCESS)
}

/// What happens to a whole task concerns each of its replicas.
fn concerns(event: &Event, part: &Part) -> bool {
    let same_replica = part.index.zip(event.index).is_none_or(|(wanted, index)| wanted == index);
    part.task.is_none() || (event.task == part.task && same_replica)
}
