//! Requests over TCP, which carry a token.

use std::sync::Arc;

use hyper::header::{self, HeaderValue};

use super::{reply::Reply, request::HttpRequest, servers::Servers};
use crate::{
    error::{Error, Result},
    net::{Address, Dialer},
};

/// Remote servers, and the token by which they know the caller.
pub struct Remote {
    servers: Arc<Servers>,
    authorization: HeaderValue,
}

impl Remote {
    /// Fails if the token would cross the network in the clear, and `dialer` does not allow that.
    pub fn new(addresses: Vec<Address>, dialer: Dialer, token: &str) -> Result<Self> {
        let servers = Servers::new(addresses, dialer)?.into();
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Error::input("the token has a character that no token has"))?;
        authorization.set_sensitive(true);
        Ok(Self { servers, authorization })
    }

    pub(super) fn addresses(&self) -> String {
        let addresses: Vec<_> = self.servers.addresses().map(Address::to_string).collect();
        addresses.join(", ")
    }

    /// Sends the request once, to the first server that takes a connection.
    pub(super) async fn send(&self, mut request: HttpRequest) -> Result<Reply> {
        let (connection, watchdog) = self.servers.connect().await?;
        let host = HeaderValue::try_from(watchdog.address().authority()).map_err(Error::input)?;
        request.headers_mut().insert(header::HOST, host);
        request.headers_mut().insert(header::AUTHORIZATION, self.authorization.clone());
        let reply = watchdog.guard(Reply::to(request, connection)).await;
        if reply.as_ref().is_err_and(Error::may_be_outage) {
            watchdog.fail_over();
        }
        Ok(reply?.watched_by(watchdog))
    }
}
