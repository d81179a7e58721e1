//! Where every request arrives. The leader answers it, and a follower passes it on.

mod doors;
mod forward;
mod until;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use ganger_api::Error;
use ganger_client::net::Dialer;
use tokio::time::{Instant, sleep, sleep_until};
use tower_service::Service;

pub use self::doors::{TcpDoor, serve_everybody, serve_socket, serve_tasks, serve_tcp};
use self::until::{reply_until, until};
use crate::{
    access::{self, Credential},
    app::App,
    host::Host,
    office::{Seat, Seats},
    routes::{self, Refused},
};

/// How long a request waits for a leader that can be reached. An election takes a lease's time.
const LEADER_WAIT: Duration = Duration::from_secs(8);
const REDIAL_PAUSE: Duration = Duration::from_millis(200);

pub struct Front {
    pub host: Arc<Host>,
    pub seats: Seats,
    pub dialer: Dialer,
}

#[derive(Clone)]
enum Door {
    /// Only the server's own account can open it.
    Socket,
    /// That of a shared server, with whoever is at the other end.
    Shared(Result<Arc<access::Caller>, Error>),
    /// Whoever comes must show a credential.
    Open { body_limit: Duration },
}

impl Front {
    async fn answer(&self, door: Door, request: Request) -> Response {
        let route = (request.method(), request.uri().path());
        let is_probe = matches!(route, (&Method::GET, routes::HEALTH | routes::READINESS));
        let is_stop = route == (&Method::POST, routes::STOP);
        let mut response = match is_probe {
            true if route.1 == routes::HEALTH => routes::health().await.into_response(),
            true if matches!(*self.seats.borrow(), Seat::Vacant(_)) => {
                Refused(Error::unavailable("no controller leads")).into_response()
            }
            true => routes::readiness().await.into_response(),
            false => self.admit(door, is_stop, request).await.map_err(Refused).into_response(),
        };
        // Nobody keeps one of the few connections without a token.
        if is_probe || response.status() == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn admit(&self, door: Door, is_stop: bool, request: Request) -> Result<Response, Error> {
        match door {
            Door::Socket if is_stop && !matches!(*self.seats.borrow(), Seat::Leading { .. }) => {
                self.stop_follower().await
            }
            Door::Socket => self.dispatch(Credential::Socket, request).await,
            Door::Shared(caller) => self.dispatch(Credential::Peer(caller?), request).await,
            Door::Open { .. } if routes::is_session(request.uri().path()) => {
                self.dispatch(Credential::of(request.headers())?, request).await
            }
            Door::Open { body_limit } => {
                let credential = Credential::of(request.headers())?;
                let late = sleep(body_limit);
                let late = async move {
                    late.await;
                    Error::invalid("the request's body took too long to arrive")
                };
                self.dispatch(credential, request.map(|body| until(body, late))).await
            }
        }
    }

    /// It stops whether or not there is a leader to help describe it.
    async fn stop_follower(&self) -> Result<Response, Error> {
        let status = Request::get(routes::STATUS).body(Default::default());
        let status = self.dispatch(Credential::Socket, status.map_err(Error::unavailable)?);
        let last = tokio::time::timeout(REDIAL_PAUSE, status).await;
        self.host.stop.notify_one();
        last.map_err(|_| Error::unavailable("the server is stopping"))?
    }

    async fn dispatch(&self, credential: Credential, request: Request) -> Result<Response, Error> {
        let (mut seats, deadline) = (self.seats.clone(), Instant::now() + LEADER_WAIT);
        loop {
            let seat = seats.borrow_and_update().clone();
            let (obstacle, look_again) = match seat {
                Seat::Leading { app, routes } => {
                    let reply = lead(&app, routes, credential, request);
                    return reply_until(reply, leader_changes(seats)).await;
                }
                Seat::Vacant(why) => (format!("no controller leads: {why}"), deadline),
                // Its sender takes us for the leader, which we may be about to become.
                Seat::Following(_) if forward::is_forwarded(&request) => {
                    ("the leader has changed".to_owned(), deadline)
                }
                Seat::Following(leader) => {
                    let link = tokio::select! {
                        link = self.link_to(&leader) => link,
                        _ = leader_changes(seats.clone()) => continue,
                    };
                    match link {
                        Ok(link) => {
                            let reply = self.forward(link, &leader, credential, request);
                            return reply_until(reply, leader_changes(seats)).await;
                        }
                        Err(why) => (why, deadline.min(Instant::now() + REDIAL_PAUSE)),
                    }
                }
            };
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
                changed = seats.changed() => changed.map_err(Error::unavailable)?,
                () = sleep_until(look_again) => {}
            }
        }
    }
}

async fn leader_changes(mut seats: Seats) -> Error {
    let _ = seats.changed().await;
    Error::unavailable("the leader changed, and the request may or may not have been carried out")
}

async fn lead(
    app: &App,
    mut routes: Router,
    credential: Credential,
    mut request: Request,
) -> Result<Response, Error> {
    let revocation = if routes::is_for_tasks(request.uri().path()) {
        request.extensions_mut().insert(credential.pass()?);
        None
    } else {
        let (mut caller, revocation) = access::authenticate(app, &credential).await?;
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
            reply_until(call(request), revocation.comes()).await
        }
        // A change that has arrived whole is answered, even if it revokes its own token.
        Some(revocation) => call(request.map(|body| until(body, revocation.comes()))).await,
    }
}
