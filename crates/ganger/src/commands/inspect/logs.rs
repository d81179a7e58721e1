//! `ganger logs`.

use ganger_api::{LogsQuery, Output, Parent, Part};
use ganger_client::Client;
use ganger_spec::Name;
use jiff::Timestamp;

use super::service_logs;
use crate::{
    args::{Selection, Target, only_for_jobs, past_time},
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, out},
    view::{AttemptMarks, Layout, LineWriter, Timestamps},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(value_name = "JOB")]
    target: Selection,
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
    /// Only the last N lines of each replica, and with --follow all that come
    #[arg(long, short = 'n', value_name = "N")]
    tail: Option<u32>,
    /// Only what was written since then: 2027-03-14T09:00, 09:00, or an age such as 10m
    #[arg(long, value_name = "TIME", value_parser = past_time)]
    since: Option<Timestamp>,
    /// Begin each line with the time at which it was written
    #[arg(long, short)]
    timestamps: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Selection { target, range } = self.target;
        let Target { job, part: Part { task, index } } = target.narrowed_to(self.task)?;
        let query = LogsQuery {
            attempt: self.attempt,
            all: self.all.then_some(true),
            follow: self.follow.then_some(true),
            tail: self.tail,
            since: self.since,
            ..LogsQuery::default()
        };
        let mut timestamps = self.timestamps.then(Timestamps::new);
        let job = match client.find_parent(&job).await? {
            Some(parent) if has_instances_to_show(&parent, self.follow) => {
                if self.all || self.attempt.is_some() {
                    return Err(only_for_jobs("choosing attempts"));
                }
                if range.is_some() {
                    return Err(only_for_jobs("a range"));
                }
                // A service has one task, so what follows its name can be an index.
                let index = index.or(task.and_then(|task| task.as_str().parse().ok()));
                return service_logs::print(client, parent, index, query, timestamps, format).await;
            }
            Some(parent) => {
                parent.template.and_then(|template| template.last_run).map_or(job, Into::into)
            }
            None => job,
        };
        let mut logs = client
            .logs(client.job(&job).await?.id, LogsQuery { task, index, indexes: range, ..query });
        // The output of a task that has run just once stays as it was written.
        let mut marks = AttemptMarks::from_attempt(if self.all { 1 } else { 2 });
        // A line's time must not land within a line of another stream or attempt.
        let layout = if self.timestamps { Layout::WholeLines } else { Layout::Untouched };
        let mut writer = LineWriter::new(layout, out::write);
        loop {
            match writer.wait_for(logs.next()).await? {
                Output::Begin { replicas: 0 | 1, .. } => {}
                Output::Begin { .. } => {
                    writer = LineWriter::new(Layout::Prefixed { job: None }, out::write);
                }
                Output::Chunk(chunk) if format == Format::Json => out::json(&chunk)?,
                Output::Chunk(mut chunk) => {
                    if let Some(mark) = marks.before(&chunk) {
                        writer.mark(&chunk, &mark)?;
                    }
                    if let Some(timestamps) = &mut timestamps {
                        chunk = timestamps.add_to(chunk)?;
                    }
                    writer.write(chunk)?;
                }
                Output::End {} => break,
            }
        }
        writer.finish()?;
        Ok(Exit::SUCCESS)
    }
}

/// With no instance left and none to wait for, a service's name means the last job that had it.
fn has_instances_to_show(parent: &Parent, follow: bool) -> bool {
    let Some(service) = &parent.service else { return false };
    follow || !service.instances.is_empty() || !service.failures.is_empty()
}
