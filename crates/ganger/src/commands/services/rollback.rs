//! `ganger rollback`.

use ganger_api::Rollback;
use ganger_client::{Client, random_key};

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
    /// The revision to deploy again [default: the last that ran before]
    #[arg(long, value_name = "N")]
    to: Option<u32>,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let id = self.operation.service.find(client).await?.job.id;
        let rollback = Rollback { to: self.to, key: Some(random_key()?) };
        self.operation.report(client, &client.roll_back(id, &rollback).await?, format).await
    }
}
