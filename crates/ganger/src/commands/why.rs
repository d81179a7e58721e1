//! `ganger why`.

use ganger_api::{JobDetail, ReplicaState, Why};

use crate::{
    client::Client,
    error::{Exit, Result},
    target::Target,
    view::{
        Format,
        job::{headline, replica_line, task_line},
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
}

pub async fn why(client: &Client, args: Args, format: Format) -> Result<Exit> {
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
        let JobDetail { job, tasks, .. } = client.job(&job, part.task, 1).await?;
        format.print(&Why { job, tasks }, explain)?;
    } else {
        format.print(&client.why(&job).await?, explain)?;
    }
    Ok(Exit::SUCCESS)
}

fn explain(why: &Why) -> String {
    why.tasks.iter().fold(headline(&why.job), |text, task| text + "\n  " + &task_line(task))
}
