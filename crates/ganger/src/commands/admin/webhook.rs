//! `ganger webhook`.

use ganger_api::{NewWebhook, Webhook};
use ganger_client::Client;
use ganger_spec::Name;

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send events to a URL, and print the secret that signs them, which cannot be shown again
    Add {
        name: Name,
        url: String,
        /// Types of event, such as job.ended or 'service.*' [default: ends and troubles]
        #[arg(long, value_name = "TYPE", value_delimiter = ',')]
        events: Vec<String>,
    },
    /// List webhooks, and how their deliveries are going
    Ls,
    /// Remove a webhook, and all that waits for it
    Rm { name: Name },
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        match self {
            Self::Add { name, url, events } => {
                let added = client.add_webhook(&NewWebhook { name, url, events }).await?;
                format.print(&added, |added| added.secret.clone().unwrap_or_default())
            }
            Self::Ls => format.print(&client.webhooks().await?, |all| table(all).to_string()),
            Self::Rm { name } => {
                let removed = client.remove_webhook(&name).await?;
                format.print(&removed, |_| format!("removed webhook {name}"))
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

fn table(all: &[Webhook]) -> Table {
    let mut table = Table::default();
    table.row(["NAME", "URL", "DELIVERED", "WAITING", "DROPPED", "ERROR"]);
    for webhook in all {
        table.row([
            webhook.name.to_string(),
            webhook.url.clone(),
            webhook.delivered.to_string(),
            webhook.waiting.to_string(),
            webhook.dropped.to_string(),
            webhook.error.clone().unwrap_or_default(),
        ]);
    }
    table
}
