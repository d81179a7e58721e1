//! The routes about the server itself. Unless a call says otherwise, it starts no server.

use std::io::Write;

use bytes::Bytes;
use ganger_api::{Identity, Server};
use hyper::Method;
use tokio::time::sleep;

use crate::{
    client::Client,
    error::Result,
    folder::{Home, LOCK_CHECK_INTERVAL},
    transport::{Reply, Request},
};

impl Client {
    /// The server that is running, if there is one.
    pub async fn server(&self) -> Result<Option<Server>> {
        self.endpoint.running_server().await
    }

    /// Whom the server takes this client to be.
    pub async fn identity(&self) -> Result<Identity> {
        self.get("/v1/identity".into(), &()).await
    }

    /// The default namespace, if jobs run on Kubernetes. This starts a server if need be.
    pub async fn cluster_namespace(&self) -> Result<Option<String>> {
        let server: Server = self.get("/v1/server".into(), &()).await?;
        Ok(server.namespace)
    }

    /// Stops the server, and says whether one was running. Its tasks go on.
    ///
    /// A server of this machine is gone when this returns, which has no time limit. Of a remote
    /// one, all that can be known is that it has been told.
    pub async fn stop_server(&self) -> Result<bool> {
        if let Some(home) = self.home() {
            return self.stop_own_server(home).await;
        }
        let was_running = self.ask_to_stop().await?;
        while self.shared().is_some_and(|folder| folder.connect().is_ok()) {
            sleep(LOCK_CHECK_INTERVAL).await;
        }
        Ok(was_running)
    }

    /// Writes a backup of the store. Returns false, having written nothing, if no server is
    /// running.
    pub async fn backup(&self, out: impl Write) -> Result<bool> {
        let request = Request::get("/v1/server/backup".into()).to_http()?;
        let Some(reply) = self.endpoint.send_if_running(request).await? else { return Ok(false) };
        reply.copy_to(out, "it").await?;
        Ok(true)
    }

    /// Sends somebody else's request once, with this client's rights, as a proxy does.
    pub async fn forward(&self, method: Method, path: String, json: Bytes) -> Result<Reply> {
        self.endpoint.send_without_starting(Request::new(method, path, json).to_http()?).await
    }

    async fn stop_own_server(&self, home: &Home) -> Result<bool> {
        if !home.is_served() {
            return Ok(false);
        }
        // Keeps other clients from starting a successor before this server is seen gone. A full
        // disk may deny us the lock, and must not keep the server from being stopped.
        let _starting = home.lock_starting();
        let mut has_been_told = false;
        while home.is_served() {
            if !has_been_told {
                has_been_told = match self.ask_to_stop().await {
                    Err(error) if error.may_be_outage() => false,
                    answer => answer?,
                };
            }
            sleep(LOCK_CHECK_INTERVAL).await;
        }
        Ok(true)
    }

    /// Says whether a server was there to ask.
    async fn ask_to_stop(&self) -> Result<bool> {
        let request = Request::post_empty("/v1/server/stop".into()).to_http()?;
        let Some(reply) = self.endpoint.send_if_running(request).await? else { return Ok(false) };
        reply.json::<Server>().await?;
        Ok(true)
    }
}
