//! Where a server is, and how a request gets to it.

use std::{os::unix::net::UnixStream, sync::Arc};

use ganger_api::Server;
use hyper::header::{self, HeaderValue};

use super::{
    remote::Remote,
    reply::Reply,
    request::{HttpRequest, Request},
};
use crate::{
    error::{Error, Result},
    folder::{Home, Setup, SharedFolder, nobody_listens},
    net::handshake,
};

/// Starts a server on this machine when a call finds none.
///
/// The methods are called from async code, and block it until the server is ready.
pub trait Starter: Send + Sync {
    /// Sees to it that a server runs in `home`, and connects to it. Other processes may be doing
    /// the same at that moment; [`Home::lock_starting`] lets them take turns.
    fn start(&self, home: &Home) -> Result<UnixStream>;

    /// Starts the machine's shared server if the caller may, and says whether it did.
    fn start_shared(&self, _folder: &SharedFolder) -> bool {
        false
    }
}

/// The three places where a server can be.
pub enum Location {
    /// In a state folder of the caller's own.
    Own(Home),
    /// On this machine, for all of its users.
    Shared(SharedFolder),
    Remote(Remote),
}

/// A server's location, with the means to start it there if there are any.
#[derive(Clone)]
pub struct Endpoint {
    pub location: Arc<Location>,
    pub starter: Option<Arc<dyn Starter>>,
}

impl Endpoint {
    pub fn home(&self) -> Option<&Home> {
        match &*self.location {
            Location::Own(home) => Some(home),
            Location::Shared(_) | Location::Remote(_) => None,
        }
    }

    /// Words to follow "the server".
    pub fn place(&self) -> String {
        match &*self.location {
            Location::Own(home) => format!("in {}", home.path().display()),
            Location::Shared(folder) => format!("in {}", folder.path().display()),
            Location::Remote(remote) => format!("at {}", remote.addresses()),
        }
    }

    /// Whether [`Self::send`] would start the caller's own server, if that had stopped.
    pub fn starts_on_demand(&self) -> bool {
        let (Some(home), Some(_)) = (self.home(), &self.starter) else { return false };
        Setup::load(home).is_ok_and(|last| last.check_starts_on_demand(home).is_ok())
    }

    /// Sends the request once, having started a server if need be.
    pub async fn send(&self, request: HttpRequest) -> Result<Reply> {
        let socket = match (&*self.location, &self.starter) {
            (Location::Remote(remote), _) => return remote.send(request).await,
            (Location::Shared(folder), _) => self.connect_to_shared(folder)?,
            (Location::Own(home), Some(starter)) => {
                home.connect().or_else(|_| starter.start(home))?
            }
            (Location::Own(_), None) => return self.send_without_starting(request).await,
        };
        send_on_socket(request, socket).await
    }

    /// Sends the request once, and fails if no server is running.
    pub async fn send_without_starting(&self, request: HttpRequest) -> Result<Reply> {
        let reply = self.send_if_running(request).await?;
        reply.ok_or_else(|| Error::Failed(format!("no server is running {}", self.place())))
    }

    /// Sends the request once. `None` if the server is this machine's, and is not running.
    pub async fn send_if_running(&self, request: HttpRequest) -> Result<Option<Reply>> {
        let connected = match &*self.location {
            Location::Remote(remote) => return remote.send(request).await.map(Some),
            Location::Own(home) => home.connect(),
            Location::Shared(folder) => folder.connect(),
        };
        match connected {
            Ok(socket) => send_on_socket(request, socket).await.map(Some),
            Err(error) if nobody_listens(&error) => Ok(None),
            Err(error) => {
                Err(Error::Failed(format!("cannot reach the server {}: {error}", self.place())))
            }
        }
    }

    /// Asks the server to describe itself, if one is running.
    pub async fn running_server(&self) -> Result<Option<Server>> {
        match self.send_if_running(Request::get("/v1/server".into()).to_http()?).await? {
            Some(reply) => reply.json().await.map(Some),
            None => Ok(None),
        }
    }

    fn connect_to_shared(&self, folder: &SharedFolder) -> Result<UnixStream> {
        let mut connected = folder.connect();
        if connected.is_err()
            && let Some(starter) = &self.starter
            && starter.start_shared(folder)
        {
            connected = folder.connect();
        }
        connected.map_err(|error| {
            Error::Failed(format!(
                "cannot reach this machine's shared server, in {}: {error}; only root can start it",
                folder.path().display()
            ))
        })
    }
}

async fn send_on_socket(mut request: HttpRequest, socket: UnixStream) -> Result<Reply> {
    socket.set_nonblocking(true).map_err(Error::failed)?;
    let socket = tokio::net::UnixStream::from_std(socket).map_err(Error::failed)?;
    let connection = handshake(socket).await.map_err(Error::disconnected)?;
    request.headers_mut().insert(header::HOST, HeaderValue::from_static("ganger"));
    Reply::to(request, connection).await
}
