//! Routes about the server itself.

use std::{
    io::{BufWriter, Write},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use axum::{
    Json,
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use ganger_api::{Error, Identity, Load, Server, ServerRole};
use ganger_client::net::Address;
use ganger_store::Store;

use super::http::{Refusals, Refused, Reply, stream_of};
use crate::{access::Caller, term::Term};

/// The body of a probe's reply. The listener answers probes itself, as a follower has no routes.
pub const PROBE_REPLY: &str = "ok\n";

const BACKUP_PIECE: usize = 256 << 10;

/// Say that this controller's process answers
///
/// It needs no token, and says nothing of the store, the engine or the leader.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
pub async fn health() -> &'static str {
    PROBE_REPLY
}

/// Say whether this controller leads, or knows who does
///
/// It needs no token.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = String), (status = 503, body = Error)))]
pub async fn readiness() -> &'static str {
    PROBE_REPLY
}

/// Give metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "text/plain"), Refusals))]
pub async fn metrics(State(term): State<Arc<Term>>) -> Result<Response, Refused> {
    let Json(status) = status(State(Arc::clone(&term))).await?;
    let (queues, nodes) = term
        .controller
        .ask(|thread| Ok((thread.controller.queues(), thread.controller.nodes())))
        .await?;
    let text = term.server.metrics.text(&status, &queues, &nodes);
    Ok(([(CONTENT_TYPE, crate::metrics::MEDIA_TYPE)], text).into_response())
}

/// List what was reserved of late, oldest first
///
/// There is an entry for each change, five seconds apart at the closest. The leader keeps the last
/// 720 in memory.
#[utoipa::path(get, path = "/v1/load", responses((status = 200, body = Vec<Load>), Refusals))]
pub async fn load(State(term): State<Arc<Term>>) -> Reply<Vec<Load>> {
    Ok(Json(
        term.controller.ask(|thread| Ok(thread.load_history.until_now(&thread.controller))).await?,
    ))
}

/// Say who the caller is
#[utoipa::path(get, path = "/v1/identity", responses((status = 200, body = Identity), Refusals))]
pub async fn identity(caller: Caller) -> Json<Identity> {
    Json(caller.identity())
}

/// Describe the server
#[utoipa::path(get, path = "/v1/server", responses((status = 200, body = Server), Refusals))]
pub async fn status(State(term): State<Arc<Term>>) -> Reply<Server> {
    let server = Arc::clone(&term.server);
    let status = term.controller.ask(move |thread| {
        let outage = thread.outage.as_ref().map(|outage| outage.error.clone());
        let refusing = outage.or_else(|| thread.controller.store().check_room().err());
        let core = thread.controller.core();
        let (capacity, taken) = core.resources();
        Ok(Server {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            home: server.home.path().display().to_string(),
            started_at: server.started,
            engine: server.engine.kind(),
            namespace: server.engine.default_namespace().map(str::to_owned),
            store: server.store.to_string(),
            listening: server.listening.as_ref().map(Address::to_string),
            role: ServerRole::Leader,
            leader: server.label(),
            live_jobs: core.job_count() as u64,
            resources: ganger_controller::resources(&capacity, &taken),
            limits_memory: true,
            supervision: thread.engine.supervision(),
            warnings: server.warnings(),
            refusing: refusing.map(|error| error.to_string()),
            commits: server.store_counters.commits.load(Relaxed),
            records_written: server.store_counters.written.load(Relaxed),
            records_read: server.store_counters.read.load(Relaxed),
        })
    });
    Ok(Json(status.await?))
}

/// Stop the server
///
/// Running tasks go on, and the next server adopts them. On a socket it stops that controller,
/// and over TCP the leader. Only root may stop a shared server.
#[utoipa::path(post, path = "/v1/server/stop", responses((status = 200, body = Server), Refusals))]
pub async fn stop(State(term): State<Arc<Term>>, caller: Caller) -> Reply<Server> {
    caller.check_may_stop_server()?;
    let last = status(State(Arc::clone(&term))).await;
    tracing::info!("{} asked to stop the server", caller.name);
    term.server.stop.notify_one();
    last
}

/// Stream one snapshot of the store, without logs
#[utoipa::path(get, path = "/v1/server/backup", responses((status = 200, body = Vec<u8>, content_type = "application/octet-stream"), Refusals))]
pub async fn backup(State(term): State<Arc<Term>>, caller: Caller) -> Response {
    tracing::info!("{} asked for a backup", caller.name);
    stream_of("application/octet-stream", async move |pieces| {
        // A backup keeps a reader for as long as its client takes.
        let _permit = term.backup_permit.acquire().await.map_err(Error::unavailable)?;
        let written = term.read(|_, store| {
            let mut out = BufWriter::with_capacity(BACKUP_PIECE, pieces);
            ganger_store::backup(store, &mut out).map_err(Error::unavailable)?;
            out.flush().map_err(Error::unavailable)
        });
        written.await.inspect_err(|error| tracing::warn!("the backup failed: {error}"))
    })
}
