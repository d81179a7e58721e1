//! `ganger admin`.

use ganger_api::{Freeze, Restrict, RestrictedAction, Restrictions};
use ganger_client::Client;

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, out},
    view::words,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start nothing for jobs and services below a priority; what runs goes on
    Freeze {
        #[arg(long, value_name = "PRIORITY", allow_negative_numbers = true)]
        below: i32,
        /// What `why` tells those who wait
        #[arg(long, short)]
        message: Option<String>,
    },
    /// End a freeze
    Thaw,
    /// Refuse an action to everybody
    Disable {
        /// submit, trigger, deploy, bounce, scale or remove
        #[arg(value_parser = action)]
        action: RestrictedAction,
        /// What its callers are told
        #[arg(long, short)]
        message: String,
    },
    /// Allow an action again
    Enable {
        #[arg(value_parser = action)]
        action: RestrictedAction,
    },
    /// Say what is frozen or disabled
    Status,
}

fn action(text: &str) -> serde_json::Result<RestrictedAction> {
    serde_json::from_value(text.into())
}

impl ClientCommand for Command {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        let restrictions = match self {
            Self::Freeze { below, message } => {
                client.restrict(&Restrict::Freeze(Freeze { below, message })).await
            }
            Self::Thaw => client.restrict(&Restrict::Thaw {}).await,
            Self::Disable { action, message } => {
                client.restrict(&Restrict::Disable { action, message }).await
            }
            Self::Enable { action } => client.restrict(&Restrict::Enable { action }).await,
            Self::Status => client.restrictions().await,
        };
        format.print(&restrictions?, describe)?;
        Ok(Exit::SUCCESS)
    }
}

fn describe(Restrictions { freeze, disabled }: &Restrictions) -> String {
    let mut lines = Vec::new();
    if let Some(Freeze { below, message }) = freeze {
        let message =
            message.as_ref().map(|text| format!(": {}", out::harmless(text))).unwrap_or_default();
        lines.push(format!("launches below priority {below} are frozen{message}"));
    }
    for (action, message) in disabled {
        lines.push(format!("{} is disabled: {}", words::word(action), out::harmless(message)));
    }
    if lines.is_empty() { "nothing is frozen or disabled".into() } else { lines.join("\n") }
}
