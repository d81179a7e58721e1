//! Routes about the server itself.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{Json, extract::State};
use ganger_api::Server;
use ganger_control::view;
use ganger_store::Store;

use super::http::{Refusals, Reply};
use crate::app::App;

/// Describe the server
#[utoipa::path(get, path = "/v1/server", responses((status = 200, body = Server), Refusals))]
pub async fn status(State(app): State<Arc<App>>) -> Reply<Server> {
    let driver = app.driver.clone();
    let server = driver.ask(move |driver| {
        let outage = driver.outage.as_ref().map(|outage| outage.error.clone());
        let refusing = outage.or_else(|| driver.control.store().check_room().err());
        let core = driver.control.core();
        let (capacity, taken) = core.resources();
        Ok(Server {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            home: app.home.path().display().to_string(),
            started_at: view::timestamp(app.started),
            live_jobs: core.job_count() as u64,
            resources: ganger_control::resources(&capacity, &taken),
            limits_memory: driver.engine.limits_memory(),
            refusing: refusing.map(|error| error.to_string()),
            commits: app.meter.commits.load(Relaxed),
            records_written: app.meter.written.load(Relaxed),
            records_read: app.meter.read.load(Relaxed),
        })
    });
    Ok(Json(server.await?))
}

/// Stop the server
///
/// Running tasks go on, and the next server adopts them.
#[utoipa::path(post, path = "/v1/server/stop", responses((status = 200, body = Server), Refusals))]
pub async fn stop(State(app): State<Arc<App>>) -> Reply<Server> {
    let last = status(State(Arc::clone(&app))).await;
    app.stop.notify_one();
    last
}
