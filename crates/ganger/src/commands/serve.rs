//! `ganger serve`.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    num::NonZeroU16,
    path::{self, PathBuf},
};

use ganger_server::{
    Home, Listen, Ready, ServeOptions, SharedFolder, Sharing, StoreConfig,
    net::{Address, Certificate, Trust},
};
use ganger_spec::{BadValue, Span};
use serde_json::json;

use super::{
    engine_options::EngineOptions, operator_options::OperatorOptions, store_options::StoreOptions,
};
use crate::{
    error::{Error, Exit, Result},
    view::Format,
};

#[derive(clap::Args)]
pub struct Args {
    /// Serve all of this machine's users, and run their tasks as them. It needs root
    #[arg(long)]
    shared: bool,
    /// With --shared, the group whose members are admins, as root is
    #[arg(long, value_name = "GROUP", requires = "shared")]
    admin_group: Option<String>,
    /// Keep tasks' output here, as on a volume that controllers share [default: $GANGER_HOME/logs]
    #[arg(long, value_name = "DIR")]
    log_dir: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    operator: OperatorOptions,
    #[command(flatten)]
    store: StoreOptions,
    #[command(flatten)]
    network: NetworkOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Serving over TCP")]
struct NetworkOptions {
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
    /// Where pods reach the controllers, for teams and snapshots [default: --advertise]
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
    let allowed = Span::secs(1)..=Span::secs(3600);
    let within = Some(text.parse()?).filter(|span| allowed.contains(span));
    within.ok_or_else(|| BadValue("it must be from 1s to 1h".into()))
}

impl NetworkOptions {
    fn into_config(self, allows_plain: bool) -> Result<(Option<Listen>, Trust)> {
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
            most_connections: self.max_connections.get().into(),
            patience: self.client_timeout.into(),
        };
        Ok((Some(listen), trust))
    }
}

pub fn serve(args: Args, allows_plain: bool, format: Format) -> Result<Exit> {
    let (listen, trust) = args.network.into_config(allows_plain)?;
    let (store, engine) = (args.store.into_config()?, args.engine.into_config()?);
    if args.shared && !(engine.is_local() && matches!(store, StoreConfig::Sqlite)) {
        return Err(Error::input("--shared is for one machine: the local engine, on SQLite"));
    }
    let sharing = args
        .shared
        .then(|| Sharing { folder: SharedFolder::locate(), admin_group: args.admin_group });
    let home = &sharing
        .as_ref()
        .map_or_else(Home::locate, |it| Ok(it.folder.home()))
        .map_err(Error::failed)?;
    let options = ServeOptions {
        sharing,
        store,
        operator: args.operator.into_config(&engine)?,
        engine,
        log_dir: args.log_dir.map(path::absolute).transpose().map_err(Error::input)?,
        listen,
        trust,
    };
    let announce = |Ready { listening }| {
        let (pid, folder) = (std::process::id(), home.path().display().to_string());
        let url = listening.as_ref().map(Address::to_string);
        let ready = json!({"ready": true, "pid": pid, "home": folder, "listening": url});
        let also = url.map(|url| format!(" and at {url}")).unwrap_or_default();
        // Clients need the server whether or not anybody reads this.
        let _ = format.print(&ready, |_| format!("ganger is ready in {folder}{also} (pid {pid})"));
    };
    ganger_server::serve(home, Some(options), announce).map_err(Error::failed)?;
    Ok(Exit::SUCCESS)
}
