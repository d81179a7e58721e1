//! Routes about stored definitions.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::Definition;
use ganger_controller::definitions;

use super::http::{DefinitionPath, Refusals, Reply};
use crate::{access::Caller, term::Term};

/// List the stored JobTemplates and PriorityClasses
#[utoipa::path(get, path = "/v1/definitions", responses((status = 200, body = Vec<Definition>), Refusals))]
pub async fn list_definitions(
    State(term): State<Arc<Term>>,
    caller: Caller,
) -> Reply<Vec<Definition>> {
    let mut all = term.read(|_, store| definitions::list(store)).await?;
    for definition in &mut all {
        caller.redact_definition(definition);
    }
    Ok(Json(all))
}

/// Remove a definition. Jobs that were made with it are not affected.
#[utoipa::path(delete, path = "/v1/definitions/{kind}/{name}", params(DefinitionPath), responses((status = 200, body = Definition), Refusals))]
pub async fn remove_definition(
    State(term): State<Arc<Term>>,
    caller: Caller,
    DefinitionPath { kind, name }: DefinitionPath,
) -> Reply<Definition> {
    let action = format!("remove the {kind} {name}");
    let removed = term.controller.administer(
        &caller,
        action,
        move |controller, _| controller.remove_definition(&kind, &name),
        |_, last| Ok(last),
    );
    Ok(Json(removed.await?))
}
