//! `ganger definition`.

use ganger_api::Definition;
use ganger_client::Client;
use ganger_spec::Name;

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Table},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List them
    Ls,
    /// Remove one; jobs that were made with it are not affected
    Rm {
        /// JobTemplate or PriorityClass
        kind: Name,
        name: Name,
    },
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        match self {
            Self::Ls => format.print(&client.definitions().await?, |all| table(all).to_string()),
            Self::Rm { kind, name } => {
                let removed = client.remove_definition(&kind, &name).await?;
                format.print(&removed, |_| format!("removed {kind} {name}"))
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

fn table(definitions: &[Definition]) -> Table {
    let mut table = Table::default();
    table.row(["KIND", "NAME"]);
    for Definition { kind, name, .. } in definitions {
        table.row([kind.as_str(), name.as_str()]);
    }
    table
}
