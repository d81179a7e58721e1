//! `ganger apply`.

use std::path::PathBuf;

use ganger_api::{Applied, Apply};
use ganger_jobfile::{Document, Purpose};

use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, words::word},
};

#[derive(clap::Args)]
pub struct Args {
    /// A file of `kind: queue` documents; - is standard input
    file: PathBuf,
}

pub async fn apply(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let documents = ganger_jobfile::read_for(Purpose::Apply, &args.file)?;
    let request = Apply { queues: documents.into_iter().filter_map(Document::queue).collect() };
    for applied in client.apply(&request).await? {
        format.print(&applied, |Applied { kind, name, outcome }| {
            format!("{} {name} {}", word(kind), word(outcome))
        })?;
    }
    Ok(Exit::SUCCESS)
}
