//! `ganger serve`.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    num::NonZeroU16,
    path::{self, PathBuf},
};

use ganger_client::{
    Home, SharedFolder,
    net::{Address, Certificate, Trust},
};
use ganger_server::{Listen, Quotas, Ready, ServeOptions, Sharing, StoreConfig};
use ganger_spec::{BadValue, Bytes, Span};
use serde_json::json;

use super::{
    config::{self, Configured},
    engine_options::EngineOptions,
    operator_options::OperatorOptions,
    store_options::StoreOptions,
};
use crate::{
    error::{Error, Exit, Result},
    view::Format,
};

#[derive(clap::Args)]
pub struct Args {
    /// Take further options from this file [default: config.yaml in the state folder]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Serve all of this machine's users, and run their tasks as them. It needs root
    #[arg(long)]
    shared: bool,
    /// With --shared, the group whose members are admins, as root is
    #[arg(long, value_name = "GROUP", requires = "shared")]
    pub admin_group: Option<String>,
    /// With --shared, the most that each user, or the one named, may keep on the server
    #[arg(long, value_name = "[USER=]SIZE", requires = "shared", value_parser = disk_quota)]
    disk_quota: Vec<DiskQuota>,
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

#[derive(Clone)]
struct DiskQuota {
    /// `None` for everybody who is not named.
    user: Option<String>,
    size: Bytes,
}

fn disk_quota(text: &str) -> Result<DiskQuota, BadValue> {
    let (user, size) = match text.rsplit_once('=') {
        Some(("", _)) => return Err(BadValue("there is no user before the `=`".into())),
        Some((user, size)) => (Some(user.to_owned()), size.parse()?),
        None => (None, text.parse()?),
    };
    if size < Bytes::MIB {
        return Err(BadValue("a quota must be at least 1Mi".into()));
    }
    Ok(DiskQuota { user, size })
}

fn quotas(given: Vec<DiskQuota>) -> Quotas {
    let mut quotas = Quotas::default();
    for DiskQuota { user, size } in given {
        match user {
            Some(user) => _ = quotas.by_account.insert(user, size),
            None => quotas.default = Some(size),
        }
    }
    quotas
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

impl Args {
    fn home(&self) -> Result<Home> {
        if self.shared {
            Ok(SharedFolder::locate().home())
        } else {
            Home::locate().map_err(Error::failed)
        }
    }

    fn into_options(self, allows_plain: bool) -> Result<ServeOptions> {
        let (listen, trust) = self.network.into_config(allows_plain)?;
        let (store, engine) = (self.store.into_config()?, self.engine.into_config()?);
        if self.shared && !(engine.runs_tasks_here() && matches!(store, StoreConfig::Sqlite)) {
            return Err(Error::input("--shared is for one machine: the local engine, on SQLite"));
        }
        let sharing = self.shared.then(|| Sharing {
            folder: SharedFolder::locate(),
            admin_group: self.admin_group,
            quotas: quotas(self.disk_quota),
        });
        Ok(ServeOptions {
            sharing,
            store,
            operator: self.operator.into_config(&engine)?,
            engine,
            log_dir: self.log_dir.map(path::absolute).transpose().map_err(Error::input)?,
            listen,
            trust,
        })
    }
}

/// For a server that is started on demand. `None` if there is no configuration file.
pub fn configured_options(home: &Home) -> Result<Option<ServeOptions>> {
    let configured =
        home.config().exists().then(|| config::read(&home.config(), [])).transpose()?;
    ganger_server::start_logging(configured.as_ref().is_some_and(|it| it.json));
    let Some(Configured { args, insecure_no_tls, .. }) = configured else { return Ok(None) };
    let options = args.into_options(insecure_no_tls)?;
    let is_local = options.engine.runs_tasks_here() && matches!(options.store, StoreConfig::Sqlite);
    if !is_local || options.sharing.is_some() {
        let file = home.config();
        return Err(Error::input(format!(
            "what {} describes is only started by `ganger serve`",
            file.display()
        )));
    }
    Ok(Some(options))
}

pub fn serve(args: Args, insecure_no_tls: bool, format: Format) -> Result<Exit> {
    let usual = Some(args.home()?.config()).filter(|path| path.exists());
    let Configured { args, json, insecure_no_tls } = match args.config.clone().or(usual) {
        Some(path) => {
            let mut given: Vec<_> = std::env::args_os().skip(1).collect();
            given.iter().position(|word| word == "serve").map(|at| given.remove(at));
            config::read(&path, given)?
        }
        None => Configured { args, json: format == Format::Json, insecure_no_tls },
    };
    ganger_server::start_logging(json);
    let format = if json { Format::Json } else { Format::Text };
    let (home, options) = (&args.home()?, args.into_options(insecure_no_tls)?);
    let announce = |Ready { listening }| {
        tell_systemd_ready();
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

/// It does nothing unless systemd has started this process, and waits to be told.
pub fn tell_systemd_ready() {
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
}
