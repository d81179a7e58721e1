//! `ganger bounce`.

use ganger_api::Bounce;
use ganger_client::{Client, random_key};
use ganger_spec::Span;

use super::operation::OperationArgs;
use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::Format,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    operation: OperationArgs,
    /// Replace a step at a time, and not all at once
    #[arg(long)]
    incremental: bool,
    /// Replace only this instance
    #[arg(long, value_name = "INDEX", conflicts_with = "incremental")]
    index: Option<u32>,
    /// Give up after this long [default: 1h]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let Self { operation, incremental, index, timeout } = self;
        let id = operation.service.find(client).await?.job.id;
        let bounce = Bounce { index, incremental, timeout, key: Some(random_key()?) };
        operation.report(client, &client.bounce(id, &bounce).await?, format).await
    }
}
