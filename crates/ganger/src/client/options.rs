//! The options that say which server a command is for.

use std::{env, fs, path::PathBuf};

use ganger_client::net::{Address, Dialer, Trust};

use super::remote::Remote;
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Remote servers", next_display_order = 910)]
pub struct RemoteOptions {
    /// Use this server; several, with commas, are tried in turn [default: $GANGER_SERVER]
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    /// Read the token from this file [default: the token is $GANGER_TOKEN]
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Trust these authorities [default: $GANGER_CA, or the system's]
    #[arg(long, global = true, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Let tokens cross the network in the clear [default: if $GANGER_INSECURE_NO_TLS is 1]
    #[arg(long, global = true)]
    pub insecure_no_tls: bool,
}

/// One that is empty counts as not set.
pub fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Err(env::VarError::NotUnicode(_)) => Err(Error::input(format!("${name} is not UTF-8"))),
        value => Ok(value.ok().filter(|value| !value.is_empty())),
    }
}

/// A secret from `file`, less the end of its line, or else from a variable.
pub fn secret(file: Option<PathBuf>, variable_name: &str) -> Result<Option<String>> {
    let Some(file) = file else { return variable(variable_name) };
    let text = fs::read_to_string(&file)
        .map_err(|error| Error::input(format!("cannot read {}: {error}", file.display())))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned()))
}

impl RemoteOptions {
    /// `None` if the server is this state folder's own.
    pub(super) fn into_remote(self) -> Result<Option<Remote>> {
        let Some(urls) =
            self.server.map_or_else(|| variable("GANGER_SERVER"), |it| Ok(Some(it)))?
        else {
            // Otherwise the command would quietly run here, as an admin.
            return match self.token_file.or(self.ca) {
                Some(_) => {
                    Err(Error::input("--token-file and --ca need --server or $GANGER_SERVER"))
                }
                None => Ok(None),
            };
        };
        let addresses = urls.split(',').map(|url| url.trim().parse::<Address>());
        let addresses = addresses.collect::<Result<_, _>>().map_err(Error::input)?;
        let token = secret(self.token_file, "GANGER_TOKEN")?.ok_or_else(|| {
            Error::input("a remote server needs a token; set $GANGER_TOKEN, or pass --token-file")
        })?;
        let is_waived = variable("GANGER_INSECURE_NO_TLS")?.is_some_and(|value| value == "1");
        let trust = Trust {
            ca_file: self.ca.or(variable("GANGER_CA")?.map(PathBuf::from)),
            server_name: None,
            allows_plain: self.insecure_no_tls || is_waived,
        };
        let dialer = Dialer::new(&trust).map_err(|error| Error::input(format!("{error:#}")))?;
        Remote::new(addresses, dialer, token.trim()).map(Some)
    }
}
