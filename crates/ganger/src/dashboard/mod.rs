//! The dashboard's pages, and the proxy that passes their requests on as this user's.
//!
//! The dashboard thus works with any server that the command line does, and with the same rights.

mod assets;
mod files;
mod guard;
mod refusal;

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{Method, Uri},
    middleware,
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use ganger_client::Client;

use crate::error::{Error, Result};

/// Answers only requests to localhost, and passes on only those that carry `key`.
pub fn router(client: Client, key: Arc<str>) -> Router {
    Router::new()
        .route("/v1/{*rest}", any(forward))
        .route("/ui/files", post(files::submit))
        .route("/ui/files/{job}", get(files::show))
        .route_layer(middleware::from_fn_with_state(key, guard::require_key))
        .fallback(get(assets::asset))
        .layer(middleware::from_fn(guard::confine))
        .layer(DefaultBodyLimit::max(ganger_spec::limits::FILE_BYTES))
        .with_state(client)
}

/// This starts no server, or a forgotten tab would undo `ganger server stop`.
async fn forward(
    State(client): State<Client>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Result<Response> {
    let reply = client.forward(method, uri.to_string(), body).await?;
    let chunks = futures_util::stream::try_unfold(reply, async |mut reply| {
        Ok::<_, Error>(reply.chunk().await?.map(|chunk| (chunk, reply)))
    });
    Ok(Body::from_stream(chunks).into_response())
}
