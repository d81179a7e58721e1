//! `ganger definition`.

use ganger_api::Definition;
use ganger_spec::Name;

use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, Table},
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

impl Command {
    pub async fn execute(self, client: &Client, format: Format) -> Result<Exit> {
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
    definitions.iter().for_each(|it| table.row([it.kind.to_string(), it.name.to_string()]));
    table
}
