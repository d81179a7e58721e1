//! Routes about nodes. Each change is answered only once it is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Drain, Error, Node, NodeState};
use ganger_core::NodeCommand;
use ganger_spec::Name;

use super::http::{NodePath, Payload, Refusals, Reply};
use crate::{access::Caller, app::App};

/// List nodes
#[utoipa::path(get, path = "/v1/nodes", responses((status = 200, body = Vec<Node>), Refusals))]
pub async fn list_nodes(State(app): State<Arc<App>>) -> Reply<Vec<Node>> {
    Ok(Json(app.driver.ask(|driver| Ok(driver.control.nodes())).await?))
}

async fn command(app: Arc<App>, caller: Caller, name: Name, command: NodeCommand) -> Reply<Node> {
    let verb = match command {
        NodeCommand::Cordon => "cordon",
        NodeCommand::Uncordon => "uncordon",
        NodeCommand::Drain { .. } => "drain",
    };
    let changed = app.driver.administer(
        &caller,
        format!("{verb} the node {name}"),
        move |control, now| control.node_command(now, &name, command).map(|()| name),
        |driver, name| driver.control.node(&name),
    );
    Ok(Json(changed.await?))
}

/// Start nothing more on a node
#[utoipa::path(post, path = "/v1/nodes/{node}/cordon", params(NodePath), responses((status = 200, body = Node), Refusals))]
pub async fn cordon(
    State(app): State<Arc<App>>,
    caller: Caller,
    NodePath(name): NodePath,
) -> Reply<Node> {
    command(app, caller, name, NodeCommand::Cordon).await
}

/// End a node's cordon, drain or quarantine
#[utoipa::path(post, path = "/v1/nodes/{node}/uncordon", params(NodePath), responses((status = 200, body = Node), Refusals))]
pub async fn uncordon(
    State(app): State<Arc<App>>,
    caller: Caller,
    NodePath(name): NodePath,
) -> Reply<Node> {
    command(app, caller, name, NodeCommand::Uncordon).await
}

/// Cordon a node and empty it
///
/// It answers once the request is stored. The node is `draining` until it is empty.
#[utoipa::path(post, path = "/v1/nodes/{node}/drain", params(NodePath), request_body = Drain, responses((status = 200, body = Node), Refusals))]
pub async fn drain(
    State(app): State<Arc<App>>,
    caller: Caller,
    NodePath(name): NodePath,
    Payload(drain): Payload<Drain>,
) -> Reply<Node> {
    command(app, caller, name, NodeCommand::Drain { within: drain.within() }).await
}

/// Wait until a node is not draining
#[utoipa::path(get, path = "/v1/nodes/{node}/wait", params(NodePath), responses((status = 200, body = Node), Refusals))]
pub async fn wait_for_node(State(app): State<Arc<App>>, NodePath(name): NodePath) -> Reply<Node> {
    let mut changes = app.watchers.subscribe_to_nodes();
    loop {
        let name = name.clone();
        let node = app.driver.ask(move |driver| driver.control.node(&name)).await?;
        if node.state != NodeState::Draining {
            return Ok(Json(node));
        }
        changes.changed().await.map_err(Error::unavailable)?;
    }
}
