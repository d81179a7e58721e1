//! `ganger promote`.

use ganger_client::Client;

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
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let id = self.operation.service.find(client).await?.job.id;
        self.operation.report(client, &client.promote(id).await?, format).await
    }
}
