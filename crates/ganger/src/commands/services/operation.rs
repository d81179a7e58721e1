//! The arguments that the commands for services share.

use ganger_api::Parent;
use ganger_client::Client;
use ganger_spec::JobRef;

use crate::{
    error::{Exit, Result},
    follow,
    output::Format,
};

#[derive(clap::Args)]
pub struct ServiceArg {
    /// A name or an id
    service: JobRef,
}

#[derive(clap::Args)]
pub struct OperationArgs {
    #[command(flatten)]
    pub service: ServiceArg,
    /// Wait until it has ended, and exit with 1 unless it succeeded
    #[arg(long, short)]
    wait: bool,
}

impl ServiceArg {
    pub async fn find(&self, client: &Client) -> Result<Parent> {
        Ok(client.parent(&self.service).await?)
    }
}

impl OperationArgs {
    /// Prints the service, whose operation has just begun, or waits for that if it was asked to.
    pub async fn report(&self, client: &Client, begun: &Parent, format: Format) -> Result<Exit> {
        follow::parent::wait_or_print(client, begun, self.wait, format).await
    }
}
