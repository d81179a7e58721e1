//! The routes about queues, definitions and nodes.

use ganger_api::{Applied, Apply, Definition, Drain, Node, Queue};
use ganger_spec::Name;
use hyper::Method;

use super::{Client, http::Request, member};
use crate::error::Result;

impl Client {
    pub async fn apply(&self, apply: &Apply) -> Result<Vec<Applied>> {
        self.send(&Request::post("/v1/apply".into(), apply)?, true).await
    }

    pub async fn queues(&self) -> Result<Vec<Queue>> {
        self.get("/v1/queues".into(), &()).await
    }

    /// `action` is the end of the route, such as `/pause`.
    pub async fn act_on_queue(&self, queue: &Name, action: &str) -> Result<Queue> {
        self.send(&Request::bare(Method::POST, member("queues", queue, action)), true).await
    }

    pub async fn remove_queue(&self, queue: &Name) -> Result<Queue> {
        self.send_once(&Request::bare(Method::DELETE, member("queues", queue, ""))).await
    }

    pub async fn definitions(&self) -> Result<Vec<Definition>> {
        self.get("/v1/definitions".into(), &()).await
    }

    pub async fn remove_definition(&self, kind: &Name, name: &Name) -> Result<Definition> {
        let name = percent_encoding::utf8_percent_encode(
            name.as_str(),
            percent_encoding::NON_ALPHANUMERIC,
        );
        self.send_once(&Request::bare(
            Method::DELETE,
            member("definitions", kind, &format!("/{name}")),
        ))
        .await
    }

    pub async fn nodes(&self) -> Result<Vec<Node>> {
        self.get("/v1/nodes".into(), &()).await
    }

    pub async fn cordon(&self, node: &Name) -> Result<Node> {
        self.send(&Request::bare(Method::POST, member("nodes", node, "/cordon")), true).await
    }

    pub async fn uncordon(&self, node: &Name) -> Result<Node> {
        self.send(&Request::bare(Method::POST, member("nodes", node, "/uncordon")), true).await
    }

    pub async fn drain(&self, node: &Name, drain: &Drain) -> Result<Node> {
        self.send(&Request::post(member("nodes", node, "/drain"), drain)?, true).await
    }

    /// Returns once the node is not draining.
    pub async fn drained(&self, node: &Name) -> Result<Node> {
        self.get(member("nodes", node, "/wait"), &()).await
    }
}
