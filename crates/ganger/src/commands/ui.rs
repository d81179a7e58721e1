//! `ganger ui`: serves the dashboard on loopback.

use std::{
    io::Write,
    net::Ipv4Addr,
    process::{Command, Stdio},
};

use ganger_client::{Client, random_key};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    commands::ClientCommand,
    dashboard,
    error::{Error, Exit, Result},
    output::{Format, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// Listen on this port of 127.0.0.1, as for `ssh -L` [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        // Starts the server if need be, and fails here if the token is wrong.
        client.nodes().await?;
        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(|error| Error::input(format!("cannot listen on port {port}: {error}")))?;
        let key = random_key()?;
        let url = format!("http://{}/#key={key}", listener.local_addr().map_err(Error::failed)?);
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::failed)?;
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::failed)?;
        format.print(&json!({"url": url}), |_| url.clone())?;
        out::note("Whoever has this address on this machine acts as you. Ctrl-C ends it.");
        let _page = if self.no_open { None } else { open_browser(&url) };

        let router = dashboard::router(client.clone(), key.into());
        tokio::select! {
            served = axum::serve(listener, router) => served.map_err(Error::failed)?,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        Ok(Exit::SUCCESS)
    }
}

/// Passes the address through a private file, since every user of the machine can read a program's
/// arguments.
fn open_browser(url: &str) -> Option<NamedTempFile> {
    ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().find_map(std::env::var_os)?;
    let mut page = tempfile::Builder::new().prefix("ganger-").suffix(".html").tempfile().ok()?;
    write!(page, r#"<meta http-equiv="refresh" content="0;url={url}">"#).ok()?;
    let mut opener = Command::new("xdg-open");
    opener.arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::Builder::new().spawn(move || opener.status()).ok()?;
    Some(page)
}
