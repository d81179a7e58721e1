//! The route that creates or changes what lasts. It answers only once the change is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{Applied, Apply, Error};
use ganger_spec::{Env, validate_request};

use super::http::{Payload, Refusals, Reply};
use crate::{
    access::Caller,
    admission,
    app::{App, blocking},
};

/// Create or change services, schedules, templates, queues and definitions
#[utoipa::path(post, path = "/v1/apply", request_body = Apply, responses((status = 200, body = Vec<Applied>), Refusals))]
pub async fn apply(
    State(app): State<Arc<App>>,
    caller: Caller,
    Payload(mut request): Payload<Apply>,
) -> Reply<Vec<Applied>> {
    if request.is_empty() {
        return Err(Error::invalid("there is nothing to apply").into());
    }
    let queues = request.queues.iter().map(|queue| format!("the queue {}", queue.name));
    let definitions = request.definitions.iter().map(|it| format!("the {} {}", it.kind, it.name));
    let services = request.services.iter().map(|it| format!("the service {}", it.job.name));
    let templates = request.templates.iter().map(|it| format!("the stored job {}", it.job.name));
    let deed = format!(
        "apply {}",
        Vec::from_iter(queues.chain(definitions).chain(services).chain(templates)).join(", ")
    );
    let (host, applier) = (Arc::clone(&app.host), caller.clone());
    let admit = move || {
        let services = request.services.iter().map(|service| &service.job);
        let templates = request.templates.iter().map(|template| &template.job);
        validate_request(services.chain(templates), &Env::new()).map_err(Error::invalid)?;
        Ok((admission::accept_lasting(&mut request, &applier, &host)?, request))
    };
    let (admitted, request) = blocking(admit).await?;
    let applier = caller.clone();
    let applied = app.driver.administer(
        &caller,
        deed,
        move |control, now| {
            admitted.all.iter().try_for_each(|it| {
                applier.check_priority_of(control.core(), &it.submission().spec)
            })?;
            control.apply(now, request, admitted)
        },
        |_, applied| Ok(applied),
    );
    Ok(Json(applied.await?))
}
