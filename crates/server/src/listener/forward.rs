//! A follower's part: passing a request to the leader, and its reply back, as they flow.

use axum::{
    Json,
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use ganger_api::{Error, Server, ServerRole};
use ganger_client::net::{Address, Dialer};
use hyper::client::conn::http1::SendRequest;

use crate::{access::Credential, leader::Candidate, routes, server_state::ServerState};

/// Keeps a request from going round between controllers that each take the other for the leader.
const FORWARDED: HeaderName = HeaderName::from_static("ganger-forwarded");
const ATTACHED: HeaderName = HeaderName::from_static(ganger_api::ATTACHED_HEADER);
const LARGEST_STATUS: usize = 1 << 20;

pub fn is_forwarded(request: &Request) -> bool {
    request.headers().contains_key(FORWARDED)
}

/// Opens a connection to the leader, or says in words why there is none.
pub async fn connect(dialer: &Dialer, leader: &Candidate) -> Result<SendRequest<Body>, String> {
    let label = leader.label();
    let Some(address) = &leader.address else {
        return Err(format!("the leader, at {label}, was started without --listen"));
    };
    let connection = dialer.dial(address).await;
    connection.map_err(|error| format!("cannot reach the leader, at {label}: {error}"))
}

/// Sends a request on, with only the headers that the leader needs.
pub async fn send(
    server: &ServerState,
    mut connection: SendRequest<Body>,
    leader: &Candidate,
    credential: Credential,
    request: Request,
) -> Result<Response, Error> {
    let is_status = request.method() == Method::GET && request.uri().path() == routes::STATUS;
    let (head, body) = request.into_parts();
    let mut request = Request::builder()
        .method(head.method)
        .uri(head.uri.path_and_query().map_or("/", |path| path.as_str()))
        .header(header::HOST, leader.address.as_ref().map(Address::authority).unwrap_or_default())
        .header(header::AUTHORIZATION, credential.forwarded(&server.account, &leader.secret))
        .header(FORWARDED, HeaderValue::from_static("1"))
        .body(body)
        .map_err(Error::invalid)?;
    copy_headers(&head.headers, request.headers_mut(), [header::CONTENT_TYPE, ATTACHED]);

    let (head, body) = connection.send_request(request).await.map_err(broken)?.into_parts();
    tracing::debug!(status = head.status.as_u16(), "the leader answered");
    // The caller is not at fault if a new leader has the address of the last.
    if head.status == StatusCode::UNAUTHORIZED && matches!(credential, Credential::Socket) {
        return Err(Error::unavailable("the leader has changed"));
    }
    if is_status && head.status.is_success() {
        return describe_follower(server, Body::new(body)).await;
    }
    let mut response = (head.status, Body::new(body)).into_response();
    copy_headers(
        &head.headers,
        response.headers_mut(),
        [header::CONTENT_TYPE, header::WWW_AUTHENTICATE],
    );
    Ok(response)
}

/// A follower's status: the leader's account of the work, with this process in place of its own.
async fn describe_follower(server: &ServerState, of_leader: Body) -> Result<Response, Error> {
    let json = axum::body::to_bytes(of_leader, LARGEST_STATUS).await.map_err(broken)?;
    let status = Server {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        pid: std::process::id(),
        home: server.home.path().display().to_string(),
        started_at: server.started,
        listening: server.listening.as_ref().map(Address::to_string),
        role: ServerRole::Follower,
        ..serde_json::from_slice(&json).map_err(broken)?
    };
    Ok(Json(status).into_response())
}

fn copy_headers<const N: usize>(from: &HeaderMap, to: &mut HeaderMap, names: [HeaderName; N]) {
    for name in names {
        if let Some(value) = from.get(&name) {
            to.insert(name, value.clone());
        }
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!(
        "the connection to the leader broke ({cause}), and the request may or may not have been \
         carried out"
    ))
}
