//! `ganger why`.

use ganger_api::{ReplicaState, Why};
use ganger_client::Client;
use jiff::Timestamp;

use crate::{
    args::{Selection, Target},
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::Format,
    view::{
        job::{headline, replica_line, task_line},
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
            if replica.state == ReplicaState::Pending {
                // What holds a replica back is what holds its task.
                let task = client.job_detail(&job, part.task, 1).await?.tasks.pop();
                replica.latest.why = task.map(|task| task.why).unwrap_or_default();
            }
            format.print(&replica, |replica| replica_line(replica, false))?;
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
    lines.extend(prospect(why));
    lines.join("\n  ")
}

/// The job's place in line and likely start. `None` if it is not in line.
fn prospect(why: &Why) -> Option<String> {
    let start = match why.estimated_start {
        None => "there is no estimate of its start".to_owned(),
        Some(start) if start.duration_since(Timestamp::now()).as_secs() < 1 => {
            "it is expected to start at any moment".to_owned()
        }
        Some(start) => format!("it is expected to start {}", words::age(start)),
    };
    Some(format!("number {} in line in queue {}; {start}", why.place_in_line?, why.job.queue))
}
