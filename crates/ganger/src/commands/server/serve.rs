//! `ganger serve`.

use std::{env, ffi::OsString, process};

use ganger_client::net::Address;
use ganger_server::Ready;
use serde_json::json;

use crate::{
    background,
    commands::{Context, Execute},
    error::{Error, Exit, Result},
    output::Format,
    server_options::{Config, ServeArgs},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: ServeArgs,
}

impl Execute for Args {
    fn execute(self, context: Context) -> Result<Exit> {
        let Config { args, json, insecure_no_tls } = self.with_config_file(&context)?;
        ganger_server::start_logging(json);
        let format = if json { Format::Json } else { Format::Text };
        let home = args.home()?;
        let options = args.into_options(insecure_no_tls)?;
        let announce = |Ready { listening }| {
            background::tell_systemd_ready();
            let pid = process::id();
            let folder = home.path().display().to_string();
            let url = listening.as_ref().map(Address::to_string);
            let ready = json!({"ready": true, "pid": pid, "home": folder, "listening": url});
            let also = url.map(|url| format!(" and at {url}")).unwrap_or_default();
            // Clients need the server whether or not anybody reads this.
            let _ =
                format.print(&ready, |_| format!("ganger is ready in {folder}{also} (pid {pid})"));
        };
        ganger_server::serve(&home, Some(options), announce).map_err(Error::failed)?;
        Ok(Exit::SUCCESS)
    }
}

impl Args {
    fn with_config_file(self, context: &Context) -> Result<Config> {
        let default = self.options.home()?.config();
        match &self.options.config {
            Some(path) => Config::read(path, typed_options()),
            None if default.exists() => Config::read(&default, typed_options()),
            None => Ok(Config {
                args: self.options,
                json: context.format == Format::Json,
                insecure_no_tls: context.remote.insecure_no_tls,
            }),
        }
    }
}

/// The command line without `ganger` and `serve`. It goes after the file's settings, so that clap
/// checks both together, and what was typed wins.
fn typed_options() -> Vec<OsString> {
    let mut words: Vec<_> = env::args_os().skip(1).collect();
    if let Some(position) = words.iter().position(|word| word == "serve") {
        words.remove(position);
    }
    words
}
