//! The HTTP API. The OpenAPI document is made from the same declarations as the router.

mod actions;
mod apply;
mod definitions;
mod guard;
mod http;
mod looking;
mod nodes;
mod outputs;
mod queues;
mod restrictions;
mod server;
mod sessions;
mod snapshots;
mod standing;
mod streams;
mod team;
mod tokens;
mod webhooks;

use std::sync::Arc;

use axum::{Json, Router, extract::DefaultBodyLimit, middleware, routing::get};
use ganger_api::Error;
use utoipa::{
    Modify, OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub use self::{
    http::Refused,
    server::{health, readiness},
};
use crate::app::App;

// The routes that a controller must know even when it does not lead.
pub const HEALTH: &str = "/healthz";
pub const READINESS: &str = "/readyz";
pub const STATUS: &str = "/v1/server";
pub const STOP: &str = "/v1/server/stop";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Ganger",
        description = "Served on the Unix socket `socket` in the state folder, and with a token \
                       over TCP. A job is named by its id, or by a name, which means the caller's \
                       newest job that has it. Streams have one JSON value a line. Fields and \
                       reason codes may be added, never changed."
    ),
    modifiers(&Bearer),
    security(("token" = [])),
    components(schemas(Error, ganger_api::TaskState, ganger_spec::JobRef))
)]
struct Document;

struct Bearer;

impl Modify for Bearer {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", scheme);
    }
}

/// JSON spells out what a job file's short forms leave implied, so it may be larger.
const LARGEST_BODY: usize = 2 * ganger_spec::limits::FILE_BYTES;

fn api() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(server::status))
        .routes(routes!(server::stop))
        .routes(routes!(server::backup))
        .routes(routes!(server::health))
        .routes(routes!(server::readiness))
        .routes(routes!(server::metrics))
        .routes(routes!(server::load))
        .routes(routes!(server::identity))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(looking::list, actions::submit))
        .routes(routes!(looking::job, actions::remove))
        .routes(routes!(looking::why))
        .routes(routes!(looking::replicas))
        .routes(routes!(looking::attempts))
        .routes(routes!(looking::spec))
        .routes(routes!(streams::wait))
        .routes(routes!(streams::watch))
        .routes(routes!(streams::logs))
        .routes(routes!(streams::events))
        .routes(routes!(outputs::outputs))
        .routes(routes!(snapshots::snapshot, snapshots::upload))
        .routes(routes!(actions::cancel))
        .routes(routes!(actions::retry))
        .routes(routes!(actions::suspend))
        .routes(routes!(actions::resume))
        .routes(routes!(actions::update))
        .routes(routes!(sessions::exec))
        .routes(routes!(sessions::attach))
        .routes(routes!(queues::usage))
        .routes(routes!(apply::apply))
        .routes(routes!(queues::list_queues))
        .routes(routes!(queues::remove_queue))
        .routes(routes!(queues::pause_queue))
        .routes(routes!(queues::resume_queue))
        .routes(routes!(queues::close_queue))
        .routes(routes!(queues::open_queue))
        .routes(routes!(definitions::list_definitions))
        .routes(routes!(definitions::remove_definition))
        .routes(routes!(nodes::list_nodes))
        .routes(routes!(nodes::cordon))
        .routes(routes!(nodes::uncordon))
        .routes(routes!(nodes::drain))
        .routes(routes!(nodes::wait_for_node))
        .routes(routes!(standing::list_standing))
        .routes(routes!(standing::standing, standing::remove_standing))
        .routes(routes!(standing::standing_history))
        .routes(routes!(standing::suspend_standing))
        .routes(routes!(standing::resume_standing))
        .routes(routes!(standing::bounce))
        .routes(routes!(standing::scale))
        .routes(routes!(standing::rollback))
        .routes(routes!(standing::promote))
        .routes(routes!(standing::cancel_operation))
        .routes(routes!(standing::retry_service))
        .routes(routes!(standing::trigger))
        .routes(routes!(webhooks::list_webhooks, webhooks::add_webhook))
        .routes(routes!(webhooks::remove_webhook))
        .routes(routes!(restrictions::restrictions, restrictions::restrict))
}

/// These take an attempt's pass, and nothing else does.
fn api_of_tasks() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::new()
        .routes(routes!(team::member_call))
        .layer(DefaultBodyLimit::max(team::LARGEST_CALL))
}

pub fn is_for_tasks(path: &str) -> bool {
    path == ganger_task::wire::ROUTE
}

/// Its request lasts as long as its reply.
pub fn is_session(path: &str) -> bool {
    path.starts_with("/v1/jobs/") && (path.ends_with("/exec") || path.ends_with("/attach"))
}

fn document() -> utoipa::openapi::OpenApi {
    api().merge(api_of_tasks()).into_openapi()
}

pub fn router(app: Arc<App>) -> Router {
    let no_route = async || http::Refused(Error::not_found("no such route; see /openapi.json"));
    Router::from(api())
        .route("/openapi.json", get(async || Json(document())))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&app), guard::guard))
        .merge(api_of_tasks())
        .fallback(no_route)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(app)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_schema_that_the_document_refers_to_is_in_it() {
        let document = serde_json::to_value(super::document()).unwrap();
        let text = document.to_string();
        let references: Vec<_> = text.split("\"#/components/schemas/").skip(1).collect();
        assert!(references.len() > 20);
        for reference in references {
            let name = reference.split('"').next().unwrap();
            assert!(document["components"]["schemas"][name].is_object(), "{name} is missing");
        }
    }
}
