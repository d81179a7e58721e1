//! `ganger revisions`.

use ganger_api::Revision;
use ganger_client::Client;

use super::operation::ServiceArg;
use crate::{
    commands::ClientCommand,
    error::{Error, Exit, Result},
    output::{Format, Table},
    view,
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    service: ServiceArg,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let parent = self.service.find(client).await?;
        let Some(service) = parent.service else {
            return Err(Error::input(format!(
                "{} is not a service",
                view::parent::title(&parent.job)
            )));
        };
        format
            .print(&service.revisions, |revisions| table(revisions, parent.revision).to_string())?;
        Ok(Exit::SUCCESS)
    }
}

fn table(revisions: &[Revision], active: u32) -> Table {
    let mut table = Table::default();
    table.row(["REVISION", "DEPLOY", "CREATED", "BY", "NOTE"]);
    for revision in revisions {
        let mut notes = Vec::new();
        if revision.number == active {
            notes.push("active".to_owned());
        }
        if let Some(original) = revision.copy_of {
            notes.push(format!("a copy of {original}"));
        }
        table.row([
            revision.number.to_string(),
            revision.outcome.map_or("under way".into(), words::word),
            words::age(revision.created_at),
            words::or_dash(revision.by.as_ref()),
            notes.join(", "),
        ]);
    }
    table
}
