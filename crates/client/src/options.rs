//! Which server is meant: what the caller says, and then what the environment does.

use std::{env, fs, path::PathBuf};

use crate::{
    error::{Error, Result},
    folder::{Home, SharedFolder},
    net::{Address, Dialer, Trust},
    transport::{Location, Remote},
};

/// What a user has said about the server. A variable stands in for each thing that is not said, so
/// the default finds the server that a plain `ganger` command would.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// URLs with commas between them, which are tried in turn. Otherwise `$GANGER_SERVER`.
    pub servers: Option<String>,
    /// A file that holds the token. Otherwise the token is `$GANGER_TOKEN`.
    pub token_file: Option<PathBuf>,
    /// A PEM file of the authorities to trust. Otherwise `$GANGER_CA`, or the system's.
    pub ca_file: Option<PathBuf>,
    /// Lets the token cross the network in the clear, as `GANGER_INSECURE_NO_TLS=1` does.
    pub allows_plain: bool,
}

impl Options {
    pub(crate) fn locate(mut self) -> Result<Location> {
        if let Some(urls) = or_variable(self.servers.take(), "GANGER_SERVER")? {
            return self.into_remote(&urls).map(Location::Remote);
        }
        if self.token_file.is_some() || self.ca_file.is_some() {
            // Otherwise the command would quietly run here, as an admin.
            return Err(Error::input("--token-file and --ca need --server or $GANGER_SERVER"));
        }
        match SharedFolder::in_use() {
            Some(folder) => Ok(Location::Shared(folder)),
            None => Home::locate().map(Location::Own).map_err(Error::failed),
        }
    }

    fn into_remote(self, urls: &str) -> Result<Remote> {
        let addresses = urls.split(',').map(|url| url.trim().parse::<Address>());
        let addresses = addresses.collect::<Result<_, _>>().map_err(Error::input)?;
        let token = read_secret(self.token_file, "GANGER_TOKEN")?.ok_or_else(|| {
            Error::input("a remote server needs a token; set $GANGER_TOKEN, or pass --token-file")
        })?;
        let is_waived = variable("GANGER_INSECURE_NO_TLS")?.is_some_and(|value| value == "1");
        let trust = Trust {
            ca_file: or_variable(self.ca_file, "GANGER_CA")?,
            server_name: None,
            allows_plain: self.allows_plain || is_waived,
        };
        Remote::new(addresses, Dialer::new(&trust).map_err(Error::input)?, token.trim())
    }
}

/// Reads a secret from `file`, less the end of its line, or else from a variable. No error quotes
/// the secret.
pub fn read_secret(file: Option<PathBuf>, variable_name: &str) -> Result<Option<String>> {
    let Some(file) = file else { return variable(variable_name) };
    let text = fs::read_to_string(&file)
        .map_err(|error| Error::Input(format!("cannot read {}: {error}", file.display())))?;
    Ok(Some(text.trim_end_matches(['\r', '\n']).to_owned()))
}

fn or_variable<T: From<String>>(given: Option<T>, name: &str) -> Result<Option<T>> {
    match given {
        Some(given) => Ok(Some(given)),
        None => Ok(variable(name)?.map(T::from)),
    }
}

/// A variable that is empty counts as not set.
fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Err(env::VarError::NotUnicode(_)) => Err(Error::Input(format!("${name} is not UTF-8"))),
        value => Ok(value.ok().filter(|value| !value.is_empty())),
    }
}
