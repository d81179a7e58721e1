//! `ganger apply`.

use std::path::PathBuf;

use ganger_api::Applied;
use ganger_jobfile::Purpose;

use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, words::word},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file of queues, JobTemplates or PriorityClasses; - is standard input
    file: PathBuf,
}

pub async fn apply(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let request = super::file::read(client, Purpose::Apply, &args.file).await?.lasting;
    for applied in client.apply(&request).await? {
        format.print(&applied, |Applied { kind, name, outcome }| {
            format!("{} {name} {}", word(kind), word(outcome))
        })?;
    }
    Ok(Exit::SUCCESS)
}
