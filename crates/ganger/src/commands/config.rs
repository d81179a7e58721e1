//! The server's configuration file, whose keys are the options of `serve`.

use std::{ffi::OsString, path::Path};

use clap::{ArgAction, CommandFactory, Parser, ValueHint};
use ganger_jobfile::Takes;

use super::serve::Args;
use crate::error::{Error, Result};

#[derive(Parser)]
#[command(
    name = "serve",
    no_binary_name = true,
    args_override_self = true,
    disable_help_flag = true
)]
pub struct Configured {
    #[command(flatten)]
    pub args: Args,
    #[arg(long)]
    pub json: bool,
    #[arg(long)]
    pub insecure_no_tls: bool,
}

/// `given` are the command line's own options, which win.
pub fn read(path: &Path, given: impl IntoIterator<Item = OsString>) -> Result<Configured> {
    let command = Configured::command();
    let keys = || command.get_arguments().filter(|it| it.get_id() != "config");
    let takes = |key: &str| match keys().find(|it| it.get_id() == key) {
        Some(option) => Ok(match (option.get_action(), option.get_value_hint()) {
            (ArgAction::SetTrue, _) => Takes::Flag,
            (ArgAction::Append, _) => Takes::Several,
            (_, ValueHint::AnyPath) => Takes::Path,
            _ => Takes::Text,
        }),
        None => Err(match ganger_spec::closest(key, keys().map(|it| it.get_id().as_str())) {
            Some(meant) => format!("unknown setting; did you mean `{meant}`?"),
            None => "unknown setting; `ganger serve --help` lists them".to_owned(),
        }),
    };
    let words = ganger_jobfile::settings(path, takes)?.into_iter().map(|(key, value)| {
        let value = value.map(|value| format!("={value}")).unwrap_or_default();
        OsString::from(format!("--{}{value}", key.replace('_', "-")))
    });
    Configured::try_parse_from(words.chain(given)).map_err(|error| {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Error::input(format!("{}: {cause}", path.display()))
    })
}
