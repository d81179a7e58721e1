//! `ganger why`.

use ganger_api::{JobDetail, Why};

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
        let replica = client.replica(&job, &part).await?;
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
