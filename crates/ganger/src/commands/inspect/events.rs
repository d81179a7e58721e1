//! `ganger events`.

use ganger_api::{Event, ParentEvent, Part};
use ganger_client::Client;
use jiff::tz::TimeZone;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::{Format, out},
    view,
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEXES [default: the last 100 events of all jobs]
    #[arg(value_name = "JOB")]
    target: Option<Selection>,
    /// Go on: until the job has ended, or without end if none is named
    #[arg(long, short)]
    follow: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let zone = TimeZone::system();
        if let Some(Selection { target, .. }) = &self.target
            && let Some(parent) = target.parent(client).await?
        {
            let show = |event: &ParentEvent| format.print(event, |event| parent_line(event, &zone));
            follow::parent::show_events(client, parent.job.id, self.follow, show).await?;
            return Ok(Exit::SUCCESS);
        }
        let mut job = None;
        if let Some(Selection { target: Target { job: named, part }, .. }) = &self.target {
            job = Some(client.job_detail(named, part.task.clone(), 0).await?.job.id);
        }
        let mut events = client.events(job, self.follow);
        while let Some(event) = events.next().await? {
            if self.target.as_ref().is_none_or(|selection| concerns(&event, selection)) {
                format.print(&event, |event| job_line(event, &zone))?;
            }
        }
        Ok(Exit::SUCCESS)
    }
}

fn job_line(event: &Event, zone: &TimeZone) -> String {
    words::history(event.at, zone, view::job::event_line(event), event.by.as_ref())
}

fn parent_line(event: &ParentEvent, zone: &TimeZone) -> String {
    let what = format!("[{} {}] {}", event.id, event.name, out::harmless(&event.message));
    words::history(event.at, zone, what, event.by.as_ref())
}

/// What happens to a whole task concerns each of its replicas.
fn concerns(event: &Event, Selection { target, range }: &Selection) -> bool {
    let Part { task, index } = &target.part;
    let is_wanted = |replica: u32| {
        index.is_none_or(|index| index == replica)
            && range.as_ref().is_none_or(|range| range.contains(replica))
    };
    task.is_none() || (event.task == *task && event.index.is_none_or(is_wanted))
}
