//! Routes about stored definitions.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::Definition;
use ganger_controller::definitions;

use super::http::{DefinitionPath, Refusals, Reply};
use crate::{access::Caller, app::App};

/// List the stored JobTemplates and PriorityClasses
#[utoipa::path(get, path = "/v1/definitions", responses((status = 200, body = Vec<Definition>), Refusals))]
pub async fn list_definitions(
    State(app): State<Arc<App>>,
    caller: Caller,
) -> Reply<Vec<Definition>> {
    let mut all = app.read(|_, store| definitions::list(store)).await?;
    all.iter_mut().for_each(|definition| caller.redact_definition(definition));
    Ok(Json(all))
}

/// Remove a definition. Jobs that were made with it are not affected.
#[utoipa::path(delete, path = "/v1/definitions/{kind}/{name}", params(DefinitionPath), responses((status = 200, body = Definition), Refusals))]
pub async fn remove_definition(
    State(app): State<Arc<App>>,
    caller: Caller,
    DefinitionPath { kind, name }: DefinitionPath,
) -> Reply<Definition> {
    let deed = format!("remove the {kind} {name}");
    let removed = app.driver.administer(
        &caller,
        deed,
        move |control, _| control.remove_definition(&kind, &name),
        |_, last| Ok(last),
    );
    Ok(Json(removed.await?))
}
