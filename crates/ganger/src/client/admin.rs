//! The routes about the server itself, and about tokens.

use std::io::Write;

use ganger_api::{IssuedToken, NewToken, Server, Token};
use ganger_spec::Name;
use hyper::Method;

use super::{
    Client, Target,
    http::{Reply, Request},
    member,
};
use crate::{
    background,
    error::{Error, Result},
};

impl Client {
    /// The server that is running, if there is one. This starts none.
    pub async fn server(&self) -> Result<Option<Server>> {
        self.describe_running(&Request::bare(Method::GET, "/v1/server".into())).await
    }

    /// Asks the server to leave, if there is one.
    pub async fn stop_server(&self) -> Result<Option<Server>> {
        self.describe_running(&Request::bare(Method::POST, "/v1/server/stop".into())).await
    }

    /// The default namespace, if jobs run on Kubernetes.
    pub async fn cluster_namespace(&self) -> Result<Option<String>> {
        let server: Server = self.get("/v1/server".into(), &()).await?;
        Ok(server.namespace)
    }

    /// Returns false, having written nothing, if no server is running.
    pub async fn backup(&self, out: &mut impl Write) -> Result<bool> {
        let request = Request::bare(Method::GET, "/v1/server/backup".into());
        let Some(mut reply) = self.ask_running(&request).await? else { return Ok(false) };
        while let Some(piece) = reply.piece().await? {
            out.write_all(&piece).map_err(|it| Error::failed(format!("cannot write it: {it}")))?;
        }
        Ok(true)
    }

    pub async fn usage(&self) -> Result<Vec<ganger_api::Usage>> {
        self.get("/v1/usage".into(), &()).await
    }

    pub async fn tokens(&self) -> Result<Vec<Token>> {
        self.get("/v1/tokens".into(), &()).await
    }

    pub async fn create_token(&self, token: &NewToken) -> Result<IssuedToken> {
        self.send_once(&Request::post("/v1/tokens".into(), token)?).await
    }

    pub async fn revoke_token(&self, name: &Name) -> Result<Token> {
        self.send_once(&Request::bare(Method::DELETE, member("tokens", name, ""))).await
    }

    /// A request of the dashboard's.
    pub async fn forward(&self, method: Method, path: String, body: bytes::Bytes) -> Result<Reply> {
        let reply = self.ask_running(&Request::of(method, path, body)).await?;
        reply.ok_or_else(|| Error::failed(format!("no server is running {}", self.place())))
    }

    async fn describe_running(&self, request: &Request) -> Result<Option<Server>> {
        let Some(reply) = self.ask_running(request).await? else { return Ok(None) };
        reply.value().await.map(Some)
    }

    async fn ask_running(&self, request: &Request) -> Result<Option<Reply>> {
        let connected = match &self.target {
            Target::Remote(remote) => return remote.send(request).await.map(Some),
            Target::Own(home, _) => home.connect(),
            Target::Shared(shared) => shared.connect(),
        };
        match connected {
            Ok(stream) => request.send_on_socket(stream).await.map(Some),
            Err(error) if background::nobody_listens(&error) => Ok(None),
            Err(error) => {
                Err(Error::failed(format!("cannot reach the server {}: {error}", self.place())))
            }
        }
    }
}
