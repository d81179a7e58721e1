//! `ganger trigger`.

use ganger_api::Trigger;
use ganger_spec::JobRef;

use crate::{
    client::Client,
    commands::{pair, request::key, wait},
    error::{Exit, Result},
    view::Format,
};

#[derive(clap::Args)]
pub struct Args {
    /// A template or a schedule
    name: JobRef,
    /// Set an environment variable
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair::<String, String>)]
    env: Vec<(String, String)>,
    /// Another trigger with this key gets the same job, and starts none
    #[arg(long)]
    key: Option<String>,
    /// Wait for the job, and exit as `wait` does
    #[arg(long, short)]
    wait: bool,
    /// Given to a script as "$@", or put after the words of a list
    #[arg(value_name = "ARG")]
    args: Vec<String>,
}

pub async fn trigger(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let id = client.standing(&args.name).await?.job.id;
    let key = Some(args.key.map_or_else(key, Ok)?);
    let job = client
        .trigger(id, &Trigger { args: args.args, env: args.env.into_iter().collect(), key })
        .await?;
    if !args.wait || format == Format::Text {
        format.print(&job, |job| job.id.to_string())?;
    }
    if args.wait { wait::wait_for(client, &job, format).await } else { Ok(Exit::SUCCESS) }
}
