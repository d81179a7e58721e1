//! The route that applies parents, queues and definitions. It answers once they are on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Applied, Apply, Error};
use ganger_spec::{Env, validate_request};

use super::http::{Payload, Refusals, Reply};
use crate::{access::Caller, admission, os::blocking, term::Term};

/// Create or change services, schedules, templates, queues and definitions
#[utoipa::path(post, path = "/v1/apply", request_body = Apply, responses((status = 200, body = Vec<Applied>), Refusals))]
pub async fn apply(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Payload(mut request): Payload<Apply>,
) -> Reply<Vec<Applied>> {
    if request.is_empty() {
        return Err(Error::invalid("there is nothing to apply").into());
    }
    let caller = caller.with_groups().await?;
    let action = format!("apply {}", list_contents(&request));
    let server = Arc::clone(&term.server);
    let applier = caller.clone();
    let admit = move || {
        let services = request.services.iter().map(|service| &service.job);
        let templates = request.templates.iter().map(|template| &template.job);
        validate_request(services.chain(templates), &Env::new()).map_err(Error::invalid)?;
        Ok((admission::accept_parents(&mut request, &applier, &server)?, request))
    };
    let (admitted, request) = blocking(admit).await?;
    let applier = caller.clone();
    let applied = term.controller.administer(
        &caller,
        action,
        move |controller, now| {
            for parent in &admitted.all {
                applier.check_priority_of(controller.core(), &parent.submission().spec)?;
            }
            controller.apply(now, request, admitted)
        },
        |_, applied| Ok(applied),
    );
    Ok(Json(applied.await?))
}

/// Names all that a request applies, for the server's log.
fn list_contents(request: &Apply) -> String {
    let mut names = Vec::new();
    for queue in &request.queues {
        names.push(format!("the queue {}", queue.name));
    }
    for definition in &request.definitions {
        names.push(format!("the {} {}", definition.kind, definition.name));
    }
    for service in &request.services {
        names.push(format!("the service {}", service.job.name));
    }
    for template in &request.templates {
        names.push(format!("the stored job {}", template.job.name));
    }
    names.join(", ")
}
