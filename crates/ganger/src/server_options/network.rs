//! The options of `serve` that have it listen on TCP, and reach other controllers.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    num::NonZeroU16,
    path::PathBuf,
};

use ganger_client::net::{Address, Certificate, Trust};
use ganger_server::Listen;
use ganger_spec::{BadValue, Span};

use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(next_help_heading = "Serving over TCP")]
pub struct NetworkOptions {
    /// Also serve those who have a token here, such as 0.0.0.0:7070
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address)]
    listen: Option<SocketAddr>,
    /// The server's certificate and its chain, needed beyond loopback
    #[arg(long, value_name = "FILE", requires_all = ["listen", "tls_key"])]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Where other controllers reach this one [default: --listen, if it names a host]
    #[arg(long, value_name = "URL", requires = "listen")]
    advertise: Option<Address>,
    /// Where pods reach the controllers, for teams [default: --advertise]
    #[arg(long, value_name = "URL", requires = "listen")]
    task_url: Option<Address>,
    /// The authorities of other controllers' certificates [default: the system's]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// The name in other controllers' certificates [default: the host that each advertises]
    #[arg(long, value_name = "NAME")]
    tls_name: Option<String>,
    /// Close any further connection at once
    #[arg(long, value_name = "N", default_value = "1024")]
    max_connections: NonZeroU16,
    /// For a handshake, a request's head or an idle connection; a body gets six times as long
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = client_timeout)]
    client_timeout: Span,
}

fn socket_address(text: &str) -> Result<SocketAddr, BadValue> {
    let mut found = text.to_socket_addrs().map_err(|error| BadValue(error.to_string()))?;
    found.next().ok_or_else(|| BadValue("the host has no address".into()))
}

fn client_timeout(text: &str) -> Result<Span, BadValue> {
    let timeout = text.parse()?;
    if !(Span::secs(1)..=Span::secs(3600)).contains(&timeout) {
        return Err(BadValue("it must be from 1s to 1h".into()));
    }
    Ok(timeout)
}

impl NetworkOptions {
    pub fn into_config(self, allows_plain: bool) -> Result<(Option<Listen>, Trust)> {
        let trust = Trust { ca_file: self.tls_ca, server_name: self.tls_name, allows_plain };
        let Some(address) = self.listen else { return Ok((None, trust)) };
        let certificate = Option::zip(self.tls_cert, self.tls_key)
            .map(|(chain_file, key_file)| Certificate { chain_file, key_file });
        if certificate.is_none() && !address.ip().is_loopback() && !allows_plain {
            return Err(Error::input(format!(
                "tokens sent to {address} would cross the network in the clear; pass --tls-cert \
                 and --tls-key, or --insecure-no-tls"
            )));
        }
        if certificate.is_some() && self.advertise.as_ref().is_some_and(|url| !url.uses_tls) {
            return Err(Error::input("with --tls-cert, --advertise starts with https://"));
        }
        let listen = Listen {
            address,
            certificate,
            advertise: self.advertise,
            for_tasks: self.task_url,
            max_connections: self.max_connections.get().into(),
            client_timeout: self.client_timeout.into(),
        };
        Ok((Some(listen), trust))
    }
}
