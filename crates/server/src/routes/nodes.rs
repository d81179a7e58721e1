//! Routes about nodes. Each change is answered only once it is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Drain, Error, Node, NodeState};
use ganger_core::NodeCommand;
use ganger_spec::Name;

use super::http::{NodePath, Payload, Refusals, Reply};
use crate::{access::Caller, term::Term};

/// List nodes
#[utoipa::path(get, path = "/v1/nodes", responses((status = 200, body = Vec<Node>), Refusals))]
pub async fn list_nodes(State(term): State<Arc<Term>>) -> Reply<Vec<Node>> {
    Ok(Json(term.controller.ask(|thread| Ok(thread.controller.nodes())).await?))
}

async fn command(term: Arc<Term>, caller: Caller, name: Name, command: NodeCommand) -> Reply<Node> {
    let verb = match command {
        NodeCommand::Cordon => "cordon",
        NodeCommand::Uncordon => "uncordon",
        NodeCommand::Drain { .. } => "drain",
    };
    let changed = term.controller.administer(
        &caller,
        format!("{verb} the node {name}"),
        move |controller, now| controller.node_command(now, &name, command).map(|()| name),
        |thread, name| thread.controller.node(&name),
    );
    Ok(Json(changed.await?))
}

/// Start nothing more on a node
#[utoipa::path(post, path = "/v1/nodes/{node}/cordon", params(NodePath), responses((status = 200, body = Node), Refusals))]
pub async fn cordon(
    State(term): State<Arc<Term>>,
    caller: Caller,
    NodePath(name): NodePath,
) -> Reply<Node> {
    command(term, caller, name, NodeCommand::Cordon).await
}

/// End a node's cordon, drain or quarantine
#[utoipa::path(post, path = "/v1/nodes/{node}/uncordon", params(NodePath), responses((status = 200, body = Node), Refusals))]
pub async fn uncordon(
    State(term): State<Arc<Term>>,
    caller: Caller,
    NodePath(name): NodePath,
) -> Reply<Node> {
    command(term, caller, name, NodeCommand::Uncordon).await
}

/// Cordon a node and empty it
///
/// It answers once the request is stored. The node is `draining` until it is empty.
#[utoipa::path(post, path = "/v1/nodes/{node}/drain", params(NodePath), request_body = Drain, responses((status = 200, body = Node), Refusals))]
pub async fn drain(
    State(term): State<Arc<Term>>,
    caller: Caller,
    NodePath(name): NodePath,
    Payload(drain): Payload<Drain>,
) -> Reply<Node> {
    command(term, caller, name, NodeCommand::Drain { within: drain.within() }).await
}

/// Wait until a node is not draining
#[utoipa::path(get, path = "/v1/nodes/{node}/wait", params(NodePath), responses((status = 200, body = Node), Refusals))]
pub async fn wait_for_node(State(term): State<Arc<Term>>, NodePath(name): NodePath) -> Reply<Node> {
    let mut changes = term.watchers.subscribe_to_nodes();
    loop {
        let name = name.clone();
        let node = term.controller.ask(move |thread| thread.controller.node(&name)).await?;
        if node.state != NodeState::Draining {
            return Ok(Json(node));
        }
        changes.changed().await.map_err(Error::unavailable)?;
    }
}
