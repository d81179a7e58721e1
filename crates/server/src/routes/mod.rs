//! The HTTP API. The OpenAPI document is made from the same declarations as the router.

mod apply;
mod authorize;
mod definitions;
mod http;
mod job_actions;
mod job_changes;
mod jobs;
mod nodes;
mod outputs;
mod parents;
mod queues;
mod restrictions;
mod server;
mod sessions;
mod snapshots;
mod streams;
mod team;
mod time_limits;
mod tokens;
mod top;
mod webhooks;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    handler::Handler,
    middleware,
    routing::{MethodRouter, get},
};
use ganger_api::Error;
use utoipa::{
    Modify, OpenApi,
    openapi::{
        HttpMethod,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{PathItemExt, paste, router::OpenApiRouter, routes};

use self::authorize::LARGEST_BODY;
pub use self::{authorize::record_route, http::Refused, server::PROBE_REPLY};
use crate::term::Term;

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

/// Declares the bearer scheme in the OpenAPI document.
struct Bearer;

impl Modify for Bearer {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let scheme = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        document.components.get_or_insert_default().add_security_scheme("token", scheme);
    }
}

/// Makes a router and its description apart, since describing takes megabytes and is seldom asked
/// for.
macro_rules! table {
    ($router:ident, $description:ident; $($module:ident: [$($handler:ident),*],)*) => {
        fn $router() -> Router<Arc<Term>> {
            let router = Router::new();
            $($(let router = paste!(route::<$module::[<__path_ $handler>], _, _>)(router, $module::$handler);)*)*
            router
        }

        fn $description() -> OpenApiRouter<Arc<Term>> {
            OpenApiRouter::new()$($(.routes(routes!($module::$handler)))*)*
        }
    };
}

table! {
    of_users, describe_for_users;
    server: [status, stop, backup, health, readiness, metrics, load, identity],
    tokens: [list_tokens, create_token, revoke_token],
    jobs: [list, list_briefs, job, why, replicas, attempts, spec, file],
    top: [top],
    job_actions: [submit, remove, cancel, suspend, resume, requeue],
    job_changes: [retry, update],
    streams: [wait, watch, logs, events],
    outputs: [outputs],
    snapshots: [snapshot, upload],
    sessions: [exec, attach],
    queues: [usage, list_queues, remove_queue, pause_queue, resume_queue, close_queue, open_queue],
    apply: [apply],
    definitions: [list_definitions, remove_definition],
    nodes: [list_nodes, cordon, uncordon, drain, wait_for_node],
    parents: [
        list_parents, parent, remove_parent, parent_history, suspend_parent, resume_parent, bounce,
        scale, rollback, promote, cancel_operation, retry_service, trigger
    ],
    webhooks: [list_webhooks, add_webhook, remove_webhook],
    restrictions: [restrictions, restrict],
}

// These routes take an attempt's token, which no other route does.
table! {
    of_tasks, describe_for_tasks;
    team: [member_call],
}

/// `P` is what `#[utoipa::path]` made for `handler`.
fn route<P: utoipa::Path, H: Handler<T, Arc<Term>>, T: 'static>(
    router: Router<Arc<Term>>,
    handler: H,
) -> Router<Arc<Term>> {
    let add = |routes: MethodRouter<_>, method: &HttpMethod| {
        routes.on(method.to_method_filter(), handler.clone())
    };
    router.route(&P::path(), P::methods().iter().fold(MethodRouter::new(), add))
}

pub fn is_for_tasks(path: &str) -> bool {
    path == ganger_task::wire::ROUTE
}

/// Whether the route's request flows for as long as its reply does, and so has no timeout.
pub fn is_session(path: &str) -> bool {
    path.starts_with("/v1/jobs/") && (path.ends_with("/exec") || path.ends_with("/attach"))
}

fn document() -> utoipa::openapi::OpenApi {
    let all = OpenApiRouter::with_openapi(Document::openapi());
    all.merge(describe_for_users()).merge(describe_for_tasks()).into_openapi()
}

/// All routes, for one term. Requests must come with their caller or their task token.
pub fn router(term: Arc<Term>) -> Router {
    let no_route = async || http::Refused(Error::not_found("no such route; see /openapi.json"));
    of_users()
        .route("/openapi.json", get(async || Json(document())))
        .route_layer(middleware::from_fn_with_state(Arc::clone(&term), authorize::authorize))
        .merge(of_tasks().layer(DefaultBodyLimit::max(team::LARGEST_CALL)))
        .fallback(no_route)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(term)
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
