//! `ganger scale`.

use ganger_api::Scale;
use ganger_client::Client;
use ganger_spec::Span;

use super::operation::ServiceArg;
use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::Format,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: ServiceArg,
    /// The number of instances
    replicas: u32,
    /// Undo it after this long
    #[arg(long = "for", value_name = "DURATION")]
    span: Option<Span>,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let id = self.service.find(client).await?.job.id;
        let scaled = client.scale(id, &Scale { replicas: self.replicas, span: self.span }).await?;
        follow::parent::print_state(&scaled, format)
    }
}
