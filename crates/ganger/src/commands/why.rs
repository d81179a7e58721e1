//! `ganger why`.

use ganger_api::{ReplicaState, Why};
use jiff::Timestamp;

use crate::{
    client::Client,
    error::{Exit, Result},
    target::Target,
    view::{
        Format,
        job::{headline, replica_line, task_line},
        words,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
}

pub async fn why(client: &Client, args: Args, format: Format) -> Result<Exit> {
    if let Some(standing) = super::standing::of(client, &args.target).await? {
        return super::standing::print(&standing, format);
    }
    let Target { job, part } = args.target;
    if part.index.is_some() {
        let mut replica = client.replica(&job, &part).await?;
        if replica.state == ReplicaState::Pending {
            // What holds a replica back is what holds its task.
            let task = client.job(&job, part.task, 1).await?.tasks.pop();
            replica.latest.why = task.map(|task| task.why).unwrap_or_default();
        }
        format.print(&replica, |replica| replica_line(replica, false))?;
    } else if part.task.is_some() {
        let why = client.why(&job).await?;
        let tasks = client.job(&why.job.id.into(), part.task, 1).await?.tasks;
        format.print(&Why { tasks, ..why }, explain)?;
    } else {
        format.print(&client.why(&job).await?, explain)?;
    }
    Ok(Exit::SUCCESS)
}

fn explain(why: &Why) -> String {
    let details = why.tasks.iter().map(task_line).chain(prospect(why));
    details.fold(headline(&why.job), |text, line| text + "\n  " + &line)
}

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
