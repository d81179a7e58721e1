//! Keeps other websites, and the machine's other users, out.
//!
//! The key travels in a header and never in a cookie, so a browser adds it to no request but the
//! page's own. Nothing allows another origin, so none can read a reply or set that header.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderValue, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

use crate::error::{Error, Result};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'";

pub async fn require_key(
    State(key): State<Arc<str>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let given = request.headers().get(header::AUTHORIZATION).map(HeaderValue::as_bytes);
    let given = given.and_then(|value| value.strip_prefix(b"Bearer ")).unwrap_or_default();
    if given.ct_ne(key.as_bytes()).into() {
        return Err(ganger_api::Error::unauthenticated(
            "open the address that `ganger ui` printed",
        )
        .into());
    }
    Ok(next.run(request).await)
}

/// A website whose name is made to resolve to this machine would otherwise be our own origin.
pub async fn confine(request: Request, next: Next) -> Response {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|value| Authority::try_from(value.as_bytes()).ok());
    let mut response = match host.as_ref().map(Authority::host) {
        Some("127.0.0.1" | "localhost" | "[::1]") => next.run(request).await,
        _ => Error::from(ganger_api::Error::forbidden("the dashboard answers only as localhost"))
            .into_response(),
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
