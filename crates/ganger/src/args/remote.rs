//! The options that say which server a command is for.

use std::path::PathBuf;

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

impl From<RemoteOptions> for ganger_client::Options {
    fn from(options: RemoteOptions) -> Self {
        Self {
            servers: options.server,
            token_file: options.token_file,
            ca_file: options.ca,
            allows_plain: options.insecure_no_tls,
        }
    }
}
