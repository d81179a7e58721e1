//! `ganger ui`: serves the dashboard on loopback, and passes its requests on as this user's.
//!
//! So it works with any server that the command line does, and with the same rights.

mod assets;
mod files;
mod guard;

use std::{
    io::Write,
    net::Ipv4Addr,
    process::{Command, Stdio},
    sync::Arc,
};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{Method, StatusCode, Uri},
    middleware,
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    client::Client,
    commands::request,
    error::{Error, Exit, Result},
    view::{Format, out},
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

pub async fn serve(client: &Client, args: Args, format: Format) -> Result<Exit> {
    // Starts the server if need be, and fails here if the token is wrong.
    client.nodes().await?;
    let port = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener =
        listener.map_err(|error| Error::input(format!("cannot listen on port {port}: {error}")))?;
    let key: Arc<str> = request::key()?.into();
    let url = format!("http://{}/#key={key}", listener.local_addr().map_err(Error::failed)?);
    let catch = |kind| signal(kind).map_err(Error::failed);
    let (mut interrupt, mut terminate) =
        (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
    format.print(&json!({"url": url}), |_| url.clone())?;
    out::note("Whoever has this address on this machine acts as you. Ctrl-C ends it.");
    let _page = (!args.no_open).then(|| open_browser(&url));

    let routes = Router::new()
        .route("/v1/{*rest}", any(forward))
        .route("/ui/files", post(files::submit))
        .route("/ui/files/{job}", get(files::show))
        .route_layer(middleware::from_fn_with_state(key, guard::require_key))
        .fallback(get(assets::asset))
        .layer(middleware::from_fn(guard::confine))
        .layer(DefaultBodyLimit::max(ganger_spec::limits::FILE_BYTES))
        .with_state(client.clone());
    tokio::select! {
        served = axum::serve(listener, routes) => served.map_err(Error::failed)?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(Exit::SUCCESS)
}

/// Through a private file, since every user of the machine can read a program's arguments.
fn open_browser(url: &str) -> Option<NamedTempFile> {
    ["DISPLAY", "WAYLAND_DISPLAY"].into_iter().find_map(std::env::var_os)?;
    let mut page = tempfile::Builder::new().prefix("ganger-").suffix(".html").tempfile().ok()?;
    write!(page, r#"<meta http-equiv="refresh" content="0;url={url}">"#).ok()?;
    let mut opener = Command::new("xdg-open");
    opener.arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    std::thread::Builder::new().spawn(move || opener.status()).ok()?;
    Some(page)
}

/// It starts no server, or a forgotten tab would undo `ganger server stop`.
async fn forward(
    State(client): State<Client>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Result<Response> {
    let reply = client.forward(method, uri.to_string(), body).await?;
    let pieces = futures_util::stream::try_unfold(reply, async |mut reply| {
        Result::<_>::Ok(reply.piece().await?.map(|piece| (piece, reply)))
    });
    Ok(Body::from_stream(pieces).into_response())
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let refusal = match self {
            Self::Refused(refusal) => refusal,
            Self::Input(cause) | Self::Rejected(cause) => ganger_api::Error::invalid(cause),
            other => ganger_api::Error::unavailable(other),
        };
        let status = StatusCode::from_u16(refusal.error.status()).unwrap_or_default();
        (status, Json(refusal)).into_response()
    }
}
