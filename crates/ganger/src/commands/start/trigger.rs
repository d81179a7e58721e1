//! `ganger trigger`.

use ganger_api::Trigger;
use ganger_client::{Client, random_key};
use ganger_spec::JobRef;

use crate::{
    args::pair,
    commands::ClientCommand,
    error::{Exit, Result},
    follow,
    output::Format,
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

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let id = client.parent(&self.name).await?.job.id;
        let key = match self.key {
            Some(key) => key,
            None => random_key()?,
        };
        let trigger =
            Trigger { args: self.args, env: self.env.into_iter().collect(), key: Some(key) };
        let job = client.trigger(id, &trigger).await?;
        // With --wait, the one line of JSON is the job as it ended.
        if !self.wait || format == Format::Text {
            format.print(&job, |job| job.id.to_string())?;
        }
        if self.wait {
            follow::job::wait_and_report(client, &job, format).await
        } else {
            Ok(Exit::SUCCESS)
        }
    }
}
