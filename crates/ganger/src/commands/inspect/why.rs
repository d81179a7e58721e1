//! `ganger why`.

use ganger_api::{Holder, ReplicaState, Why};
use ganger_client::Client;
use jiff::Timestamp;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::Format,
    view::{
        job::{headline, replica_line, task_line, title},
        words,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK, or JOB/TASK/INDEXES such as sweep/train/3,10-19
    #[arg(value_name = "JOB")]
    selection: Selection,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if self.selection.range.is_some() {
            return super::tasks::Args::for_all_of(self.selection).run(client, format).await;
        }
        if let Some(parent) = self.selection.target.parent(client).await? {
            return follow::parent::print_state(&parent, format);
        }
        let Target { job, part } = self.selection.target;
        if part.index.is_some() {
            let mut replica = client.replica(&job, &part).await?;
            let mut others = Vec::new();
            if replica.state == ReplicaState::Pending {
                // What holds a replica back is what holds its task.
                let task = client.job_detail(&job, part.task, 1).await?.tasks.pop();
                replica.latest.why = task.map(|task| task.why).unwrap_or_default();
                others = in_the_way(&client.why(&job).await?);
            }
            let lines = [vec![replica_line(&replica, false)], others].concat();
            format.print(&replica, |_| lines.join("\n  "))?;
        } else if part.task.is_some() {
            let why = client.why(&job).await?;
            let tasks = client.job_detail(&why.job.id.into(), part.task, 1).await?.tasks;
            format.print(&Why { tasks, ..why }, explain)?;
        } else {
            format.print(&client.why(&job).await?, explain)?;
        }
        Ok(Exit::SUCCESS)
    }
}

fn explain(why: &Why) -> String {
    let mut lines = vec![headline(&why.job)];
    lines.extend(why.tasks.iter().map(task_line));
    lines.extend(in_the_way(why));
    lines.extend(prospect(why));
    lines.join("\n  ")
}

/// A line for each job that goes first, or has what is needed.
fn in_the_way(why: &Why) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(job) = &why.behind {
        lines.push(format!("{} of {} goes first", title(job), job.owner));
    }
    lines.extend(why.holders.iter().map(holder_line));
    if let more @ 1.. = why.holder_count.saturating_sub(why.holders.len() as u64) {
        lines.push(format!("and {more} more; see `ganger top`"));
    }
    lines
}

fn holder_line(Holder { job, holds, expected_end, latest_end, .. }: &Holder) -> String {
    let what = if job.replicas.pending > 0 { "what it runs now" } else { "it" };
    let end = match (*expected_end, *latest_end) {
        (None, _) => "there is no timeout or earlier run to tell when it will end".to_owned(),
        (Some(expected), None) => format!("{what} should end {}", when(expected)),
        (Some(expected), Some(latest)) if expected < latest => {
            format!("{what} should end {}, and {} at the latest", when(expected), when(latest))
        }
        (Some(_), Some(latest)) => format!("{what} should end {} at the latest", when(latest)),
    };
    let holds = words::or_dash(words::amounts(holds));
    format!("{} of {} holds {holds}; {end}", title(job), job.owner)
}

/// `in 5m`, for a time that has yet to come.
fn when(time: Timestamp) -> String {
    if time.duration_since(Timestamp::now()).as_secs() < 1 {
        "at any moment".to_owned()
    } else {
        words::age(time)
    }
}

/// The job's place in line and likely start. `None` if it is not in line.
fn prospect(why: &Why) -> Option<String> {
    let start = match why.estimated_start {
        None => "there is no estimate of its start".to_owned(),
        Some(start) => format!("it is expected to start {}", when(start)),
    };
    Some(format!("number {} in line in queue {}; {start}", why.place_in_line?, why.job.queue))
}
