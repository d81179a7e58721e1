//! `ganger logs`.

use ganger_api::{LogsQuery, Output, Part};
use ganger_spec::Name;

use crate::{
    client::{Client, Logs},
    error::{Exit, Result},
    target::Target,
    view::{Format, Layout, LineWriter, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
    /// Only this task
    task: Option<Name>,
    /// Go on until the job, or the task, has ended
    #[arg(long, short)]
    follow: bool,
    /// Only this attempt, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Every attempt
    #[arg(long, short, conflicts_with = "attempt")]
    all: bool,
}

pub async fn logs(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let Target { job, part: Part { task, index } } = args.target.narrowed_to(args.task)?;
    let job = match client.standing_if_any(&job).await? {
        // With no instance left, the name means the last that there was.
        Some(standing)
            if standing
                .service
                .as_ref()
                .is_some_and(|it| args.follow || it.instances.len() + it.failures.len() > 0) =>
        {
            super::standing::refuse(args.all || args.attempt.is_some(), "choosing attempts")?;
            let index = index.or(task.and_then(|it| it.as_str().parse().ok()));
            return super::standing::logs::logs(client, standing, index, args.follow, format).await;
        }
        Some(stored) => stored.template.and_then(|it| it.last_run).map_or(job, Into::into),
        None => job,
    };
    let job = client.job(&job, None, 0).await?.job.id;
    let (all, follow) = (args.all.then_some(true), args.follow.then_some(true));
    let query = LogsQuery { task, index, attempt: args.attempt, all, follow, from: None };
    let mut logs = Logs::new(client, job, query);
    let mut writer = LineWriter::new(Layout::Untouched, out::write);
    loop {
        match writer.wait_for(logs.next()).await? {
            Output::Begin { replicas: 0 | 1 } => {}
            Output::Begin { .. } => {
                writer = LineWriter::new(Layout::Prefixed { job: None }, out::write);
            }
            Output::Chunk(chunk) if format == Format::Json => out::json(&chunk)?,
            Output::Chunk(chunk) => writer.write(chunk)?,
            Output::End {} => return writer.finish().map(|()| Exit::SUCCESS),
        }
    }
}
