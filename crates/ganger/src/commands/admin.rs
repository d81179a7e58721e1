//! `ganger admin`.

use ganger_api::{Freeze, Restrict, RestrictedAction, Restrictions};

use crate::{
    client::Client,
    error::{Exit, Result},
    view::{Format, out::harmless, words::word},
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
        #[arg(value_parser = deed)]
        action: RestrictedAction,
        /// What its callers are told
        #[arg(long, short)]
        message: String,
    },
    /// Allow an action again
    Enable {
        #[arg(value_parser = deed)]
        action: RestrictedAction,
    },
    /// Say what is frozen or disabled
    Status,
}

fn deed(text: &str) -> serde_json::Result<RestrictedAction> {
    serde_json::from_value(text.into())
}

impl Command {
    pub async fn execute(self, client: &Client, format: Format) -> Result<Exit> {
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
        format.print(&restrictions?, describe).map(|()| Exit::SUCCESS)
    }
}

fn describe(Restrictions { freeze, disabled }: &Restrictions) -> String {
    let frozen = freeze.iter().map(|Freeze { below, message }| {
        let message = message.as_ref().map(|it| format!(": {}", harmless(it))).unwrap_or_default();
        format!("launches below priority {below} are frozen{message}")
    });
    let disabled = disabled
        .iter()
        .map(|(deed, message)| format!("{} is disabled: {}", word(deed), harmless(message)));
    let lines: Vec<_> = frozen.chain(disabled).collect();
    if lines.is_empty() { "nothing is frozen or disabled".into() } else { lines.join("\n") }
}
