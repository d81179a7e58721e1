//! The routes about queues, usage, definitions and nodes.

use ganger_api::{Definition, Drain, Node, Queue, Top, Usage, UsageQuery};
use ganger_spec::Name;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    client::{Client, Retry},
    error::Result,
    transport::{Request, item_path},
};

/// A change to whether a queue starts jobs, or takes new ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueueAction {
    Pause,
    Resume,
    Close,
    Open,
}

impl Client {
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        self.get("/v1/queues".into(), &()).await
    }

    pub async fn act_on_queue(&self, queue: &Name, action: QueueAction) -> Result<Queue> {
        let rest = match action {
            QueueAction::Pause => "/pause",
            QueueAction::Resume => "/resume",
            QueueAction::Close => "/close",
            QueueAction::Open => "/open",
        };
        self.call(&Request::post_empty(item_path("queues", queue, rest)), Retry::AfterOutage).await
    }

    pub async fn remove_queue(&self, queue: &Name) -> Result<Queue> {
        self.call(&Request::delete(item_path("queues", queue, "")), Retry::Never).await
    }

    /// What each user holds and has used, in each queue.
    pub async fn usage(&self, period: &UsageQuery) -> Result<Vec<Usage>> {
        self.get("/v1/usage".into(), period).await
    }

    /// Who has what now, what they really use, and who waits.
    pub async fn top(&self) -> Result<Top> {
        self.get("/v1/top".into(), &()).await
    }

    pub async fn definitions(&self) -> Result<Vec<Definition>> {
        self.get("/v1/definitions".into(), &()).await
    }

    pub async fn remove_definition(&self, kind: &Name, name: &Name) -> Result<Definition> {
        let rest = format!("/{}", utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC));
        self.call(&Request::delete(item_path("definitions", kind, &rest)), Retry::Never).await
    }

    pub async fn nodes(&self) -> Result<Vec<Node>> {
        self.get("/v1/nodes".into(), &()).await
    }

    pub async fn cordon(&self, node: &Name) -> Result<Node> {
        self.call(&Request::post_empty(node_path(node, "/cordon")), Retry::AfterOutage).await
    }

    pub async fn uncordon(&self, node: &Name) -> Result<Node> {
        self.call(&Request::post_empty(node_path(node, "/uncordon")), Retry::AfterOutage).await
    }

    pub async fn drain(&self, node: &Name, drain: &Drain) -> Result<Node> {
        self.call(&Request::post(node_path(node, "/drain"), drain)?, Retry::AfterOutage).await
    }

    /// Returns once the node is not draining.
    pub async fn wait_for_drain(&self, node: &Name) -> Result<Node> {
        self.get(node_path(node, "/wait"), &()).await
    }
}

fn node_path(node: &Name, rest: &str) -> String {
    item_path("nodes", node, rest)
}
