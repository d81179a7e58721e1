//! The client: where its server is, and the ways in which a request is sent there.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    error::Result,
    folder::{Home, Setup, SharedFolder},
    options::Options,
    outage::Outage,
    transport::{Endpoint, Location, Reply, Request, Starter, with_query},
};

/// A way to call one server, or any of the controllers that make up one.
///
/// A client holds no connection: each call makes its own. So making a client reaches no server,
/// clones are cheap, and calls may run at the same time. They need a tokio runtime that has IO and
/// timers.
#[derive(Clone)]
pub struct Client {
    pub(crate) endpoint: Endpoint,
}

/// Whether a request may be sent again, when it is not known whether it was carried out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retry {
    /// To repeat the request does no harm.
    AfterOutage,
    Never,
}

impl Retry {
    pub fn when(is_harmless: bool) -> Self {
        if is_harmless { Self::AfterOutage } else { Self::Never }
    }
}

impl Client {
    /// A client of the server that the options and the environment name.
    pub fn find(options: Options) -> Result<Self> {
        options.locate().map(Self::new)
    }

    /// A client of the server in this state folder, whatever the environment says.
    pub fn at(home: Home) -> Self {
        Self::new(Location::Own(home))
    }

    fn new(location: Location) -> Self {
        Self { endpoint: Endpoint { location: location.into(), starter: None } }
    }

    /// Has a call that finds no server on this machine start one, rather than fail.
    pub fn with_starter(mut self, starter: impl Starter + 'static) -> Self {
        self.endpoint.starter = Some(Arc::new(starter));
        self
    }

    /// The server's state folder. `None` if the server is remote or shared.
    pub fn home(&self) -> Option<&Home> {
        self.endpoint.home()
    }

    /// `None` unless the server is the one that this machine's users share.
    pub fn shared(&self) -> Option<&SharedFolder> {
        match &*self.endpoint.location {
            Location::Shared(folder) => Some(folder),
            Location::Own(_) | Location::Remote(_) => None,
        }
    }

    /// Whether the server is reached through a folder of this machine, rather than over TCP.
    pub fn is_on_this_machine(&self) -> bool {
        !matches!(*self.endpoint.location, Location::Remote(_))
    }

    /// Whether tasks run on this machine and as this user, so that the caller's folder and
    /// environment mean something to them.
    pub fn runs_tasks_here(&self) -> bool {
        match &*self.endpoint.location {
            Location::Own(home) => Setup::load(home).unwrap_or_default().runs_tasks_here(),
            Location::Shared(_) => true,
            Location::Remote(_) => false,
        }
    }

    /// Words to follow "the server" in a message: `in FOLDER`, or `at URL`.
    pub fn place(&self) -> String {
        self.endpoint.place()
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: String,
        query: &impl Serialize,
    ) -> Result<T> {
        self.call(&Request::get(with_query(path, query)?), Retry::AfterOutage).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: &Request,
        retry: Retry,
    ) -> Result<T> {
        let mut outage = Outage::default();
        loop {
            let outcome = async { self.open(request).await?.json().await };
            match outcome.await {
                Err(error) if retry == Retry::AfterOutage => {
                    outage.wait_out(&self.endpoint, error).await?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Sends the request once, and leaves its reply to be read.
    pub(crate) async fn open(&self, request: &Request) -> Result<Reply> {
        self.endpoint.send(request.to_http()?).await
    }
}
