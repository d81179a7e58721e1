//! Deciding who answers a request, and waiting for a leader if there is none.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use ganger_api::Error;
use ganger_client::net::Dialer;
use tokio::time::{Instant, sleep, sleep_until};
use tower_service::Service;
use tracing::{Instrument, field::Empty};

use super::{
    cutoff::{body_until, reply_until},
    forward,
};
use crate::{
    access::{self, Caller, Credential},
    leader::{LeaderState, LeaderWatch},
    routes::{self, Refused},
    server_state::ServerState,
    term::Term,
};

/// How long a request waits for a leader that can be reached. An election takes a lease's time.
const LEADER_TIMEOUT: Duration = Duration::from_secs(8);
const REDIAL_BACKOFF: Duration = Duration::from_millis(200);

/// Takes the requests of all the server's sockets to whoever leads.
///
/// A request is handed to one leader at most once. If the leader changes before the reply has
/// ended, the reply is cut off, and the client decides whether to ask again.
pub struct Dispatcher {
    pub server: Arc<ServerState>,
    pub leader: LeaderWatch,
    pub dialer: Dialer,
}

/// The kind of socket on which a request came, which decides how its caller is known.
#[derive(Clone)]
pub(super) enum Origin {
    /// The socket that only the server's own account can open.
    OwnSocket,
    /// A shared server's socket, with the account at the other end.
    SharedSocket(Result<Arc<Caller>, Error>),
    /// TCP or the tasks' socket, where every request must show a credential.
    Untrusted { body_timeout: Duration },
}

impl Dispatcher {
    pub(super) async fn answer(&self, origin: Origin, request: Request) -> Response {
        // A path can hold any text, so the span gets only the pattern of a route that has matched.
        let span = tracing::debug_span!("request", method = %request.method(), route = Empty);
        if span.is_disabled() {
            return self.respond(origin, request).await;
        }
        let began = Instant::now();
        let response = Box::pin(self.respond(origin, request)).instrument(span.clone()).await;
        let status = response.status().as_u16();
        tracing::debug!(parent: &span, status, duration = ?began.elapsed(), "answered");
        response
    }

    async fn respond(&self, origin: Origin, request: Request) -> Response {
        if let Some(response) = self.answer_probe(request.method(), request.uri().path()) {
            return then_close(response);
        }
        let response = self.admit(origin, request).await.map_err(Refused).into_response();
        if response.status() == StatusCode::UNAUTHORIZED { then_close(response) } else { response }
    }

    /// Answers a check of this process's health or readiness, which needs no token and no leader.
    fn answer_probe(&self, method: &Method, path: &str) -> Option<Response> {
        if method != Method::GET || !matches!(path, routes::HEALTH | routes::READINESS) {
            return None;
        }
        routes::record_route(path);
        if path == routes::READINESS && !self.leader.borrow().has_leader() {
            return Some(Refused(Error::unavailable("no controller leads")).into_response());
        }
        Some(routes::PROBE_REPLY.into_response())
    }

    async fn admit(&self, origin: Origin, request: Request) -> Result<Response, Error> {
        let is_stop = request.method() == Method::POST && request.uri().path() == routes::STOP;
        match origin {
            Origin::OwnSocket if is_stop && self.leader.borrow().term().is_none() => {
                self.stop_follower().await
            }
            Origin::OwnSocket => self.dispatch(Credential::Socket, request).await,
            Origin::SharedSocket(caller) => self.dispatch(Credential::Peer(caller?), request).await,
            Origin::Untrusted { .. } if routes::is_session(request.uri().path()) => {
                self.dispatch(Credential::of(request.headers())?, request).await
            }
            Origin::Untrusted { body_timeout } => {
                let credential = Credential::of(request.headers())?;
                let timer = sleep(body_timeout);
                let too_late = async move {
                    timer.await;
                    Error::invalid("the request's body took too long to arrive")
                };
                self.dispatch(credential, request.map(|body| body_until(body, too_late))).await
            }
        }
    }

    /// Stops this process, whether or not there is a leader to help describe it in the reply.
    async fn stop_follower(&self) -> Result<Response, Error> {
        let status = Request::get(routes::STATUS).body(Body::empty());
        let status = self.dispatch(Credential::Socket, status.map_err(Error::unavailable)?);
        let last = tokio::time::timeout(REDIAL_BACKOFF, status).await;
        self.server.stop.notify_one();
        last.map_err(|_| Error::unavailable("the server is stopping"))?
    }

    async fn dispatch(&self, credential: Credential, request: Request) -> Result<Response, Error> {
        let mut watch = self.leader.clone();
        let deadline = Instant::now() + LEADER_TIMEOUT;
        loop {
            let state = watch.borrow_and_update().clone();
            let mut retry_at = deadline;
            let obstacle = match state {
                LeaderState::Leading { term, routes } => {
                    let reply = answer_as_leader(&term, routes, credential, request);
                    return reply_until(reply, leader_changes(watch)).await;
                }
                LeaderState::NoLeader(why) => format!("no controller leads: {why}"),
                // The sender takes this controller for the leader, which it may be about to become.
                LeaderState::Following(_) if forward::is_forwarded(&request) => {
                    "the leader has changed".to_owned()
                }
                LeaderState::Following(leader) => {
                    let connection = tokio::select! {
                        connection = forward::connect(&self.dialer, &leader) => connection,
                        _ = leader_changes(watch.clone()) => continue,
                    };
                    match connection {
                        Ok(connection) => {
                            let span = tracing::debug_span!("forward", leader = %leader.label());
                            let reply = forward::send(
                                &self.server,
                                connection,
                                &leader,
                                credential,
                                request,
                            );
                            return reply_until(reply.instrument(span), leader_changes(watch))
                                .await;
                        }
                        Err(why) => {
                            retry_at = deadline.min(Instant::now() + REDIAL_BACKOFF);
                            why
                        }
                    }
                }
            };
            tracing::debug!("waiting for a leader: {obstacle}");
            if Instant::now() >= deadline {
                return Err(Error::unavailable(match credential {
                    Credential::Socket => obstacle.as_str(),
                    // Only the leader could have told this caller from a stranger.
                    _ => {
                        "no leader can be reached; `ganger server status` on a controller says why"
                    }
                }));
            }
            tokio::select! {
                changed = watch.changed() => changed.map_err(Error::unavailable)?,
                () = sleep_until(retry_at) => {}
            }
        }
    }
}

/// Ends the connection after the reply, so that nobody keeps one of the few without a token.
fn then_close(mut response: Response) -> Response {
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}

async fn leader_changes(mut watch: LeaderWatch) -> Error {
    let _ = watch.changed().await;
    Error::unavailable("the leader changed, and the request may or may not have been carried out")
}

/// Authenticates a request and routes it. Revoking its token cuts it off.
async fn answer_as_leader(
    term: &Term,
    mut routes: Router,
    credential: Credential,
    mut request: Request,
) -> Result<Response, Error> {
    let revocation = if routes::is_for_tasks(request.uri().path()) {
        routes::record_route(request.uri().path());
        request.extensions_mut().insert(credential.task_token()?);
        None
    } else {
        let (mut caller, revocation) =
            access::authenticate(&term.server, &term.keyring, &credential).await?;
        caller.peer = request.extensions().get().copied();
        request.extensions_mut().insert(caller);
        revocation
    };
    let mut call = async |request: Request| {
        let Ok(response) = routes.call(request).await;
        Ok(response)
    };
    match revocation {
        None => call(request).await,
        Some(revocation) if request.method() == Method::GET => {
            reply_until(call(request), revocation.wait()).await
        }
        // A change that has arrived whole is answered, even if it revokes its own token.
        Some(revocation) => call(request.map(|body| body_until(body, revocation.wait()))).await,
    }
}
