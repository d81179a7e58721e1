//! The server's configuration file, whose keys are the options of `serve`.

use std::{ffi::OsString, path::Path};

use clap::{ArgAction, CommandFactory, Parser, ValueHint};
use ganger_client::Home;
use ganger_jobfile::SettingKind;
use ganger_local::Capacity;
use ganger_server::{EngineConfig, ServeOptions, StoreConfig};

use super::serve::ServeArgs;
use crate::error::{Error, Result};

/// A server's whole configuration: the options of `serve`, and the global ones that bear on it.
#[derive(Parser)]
#[command(
    name = "serve",
    no_binary_name = true,
    args_override_self = true,
    disable_help_flag = true
)]
pub struct Config {
    #[command(flatten)]
    pub args: ServeArgs,
    #[arg(long)]
    pub json: bool,
    #[arg(long)]
    pub insecure_no_tls: bool,
}

impl Config {
    /// Reads the file. `given` are the command line's own options, which win.
    pub fn read(path: &Path, given: impl IntoIterator<Item = OsString>) -> Result<Self> {
        let command = Self::command();
        let settings = ganger_jobfile::settings(path, |key: &str| what_key_takes(&command, key))?;
        let words = settings.into_iter().map(|(key, value)| {
            let value = value.map(|value| format!("={value}")).unwrap_or_default();
            OsString::from(format!("--{}{value}", key.replace('_', "-")))
        });
        Self::try_parse_from(words.chain(given)).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Error::input(format!("{}: {cause}", path.display()))
        })
    }

    /// Reads the state folder's own file, if it has one.
    pub fn of(home: &Home) -> Result<Option<Self>> {
        let path = home.config();
        if path.exists() { Self::read(&path, []).map(Some) } else { Ok(None) }
    }

    /// Fails unless a server of this kind may be started on demand: one user's, on this machine.
    pub fn into_on_demand_options(self, home: &Home) -> Result<ServeOptions> {
        let options = self.args.into_options(self.insecure_no_tls)?;
        let is_local =
            options.engine.runs_tasks_here() && matches!(options.store, StoreConfig::Sqlite);
        if !is_local || options.sharing.is_some() {
            return Err(Error::input(format!(
                "what {} describes is only started by `ganger serve`",
                home.config().display()
            )));
        }
        Ok(options)
    }
}

/// What a server that was started on demand would be told of this machine.
pub fn on_demand_capacity(home: &Home) -> Result<Capacity> {
    let Some(config) = Config::of(home)? else { return Ok(Capacity::default()) };
    let EngineConfig::Local(engine) = config.into_on_demand_options(home)?.engine else {
        return Ok(Capacity::default());
    };
    Ok(engine.capacity)
}

fn what_key_takes(command: &clap::Command, key: &str) -> Result<SettingKind, String> {
    let options = || command.get_arguments().filter(|option| option.get_id() != "config");
    let Some(option) = options().find(|option| option.get_id() == key) else {
        return Err(
            match ganger_spec::closest(key, options().map(|option| option.get_id().as_str())) {
                Some(meant) => format!("unknown setting; did you mean `{meant}`?"),
                None => "unknown setting; `ganger serve --help` lists them".to_owned(),
            },
        );
    };
    Ok(match (option.get_action(), option.get_value_hint()) {
        (ArgAction::SetTrue, _) => SettingKind::Flag,
        (ArgAction::Append, _) => SettingKind::Several,
        (_, ValueHint::AnyPath) => SettingKind::Path,
        _ => SettingKind::Text,
    })
}
