//! `ganger webhook`.

use ganger_api::{NewWebhook, Webhook};
use ganger_spec::Name;

use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, Table},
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

impl Command {
    pub async fn execute(self, client: &Client, format: Format) -> Result<Exit> {
        match self {
            Self::Add { name, url, events } => {
                let added = client.add_webhook(&NewWebhook { name, url, events }).await?;
                format.print(&added, |it| it.secret.clone().unwrap_or_default())
            }
            Self::Ls => format.print(&client.webhooks().await?, |all| table(all).to_string()),
            Self::Rm { name } => format
                .print(&client.remove_webhook(&name).await?, |_| format!("removed webhook {name}")),
        }?;
        Ok(Exit::SUCCESS)
    }
}

fn table(all: &[Webhook]) -> Table {
    let mut table = Table::default();
    table.row(["NAME", "URL", "DELIVERED", "WAITING", "DROPPED", "ERROR"]);
    for it in all {
        let [delivered, waiting, dropped] =
            [it.delivered, it.waiting, it.dropped].map(|count| count.to_string());
        table.row([
            it.name.to_string(),
            it.url.clone(),
            delivered,
            waiting,
            dropped,
            it.error.clone().unwrap_or_default(),
        ]);
    }
    table
}
