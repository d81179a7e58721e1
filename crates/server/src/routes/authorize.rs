//! The middleware that applies the access policy before any route that users call.

use std::sync::Arc;

use axum::{
    body::HttpBody,
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::request::Parts,
    middleware::Next,
    response::Response,
};
use ganger_api::Error;
use ganger_spec::Bytes;
use tracing::{Span, field, level_filters::LevelFilter};

use super::http::{JobPath, Refused};
use crate::{
    access::{Caller, Requirement},
    term::{Term, readers},
};

/// JSON spells out what a job file's short forms leave implied, so it may be larger.
pub const LARGEST_BODY: usize = ganger_spec::limits::REQUEST_BYTES;

/// Names the route in the request's span. `pattern` must hold none of the client's own text.
pub fn record_route(pattern: &str) {
    if LevelFilter::current() >= LevelFilter::DEBUG {
        Span::current().record("route", field::display(pattern));
    }
}

/// Refuses a request that its caller may not make, before any of its body is read.
pub async fn authorize(
    State(term): State<Arc<Term>>,
    caller: Caller,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    record_route(route.as_str());
    let (mut head, body) = request.into_parts();
    let requirement = Requirement::of(head.method.as_str(), route.as_str());
    let job = async {
        let JobPath(job) =
            JobPath::from_request_parts(&mut head, &()).await.map_err(|Refused(error)| error)?;
        term.find(&caller, job).await
    };
    let user = Some(caller.name.clone());
    readers::on_behalf_of(user.clone(), caller.check(requirement, job)).await?;
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        let limit = Bytes(LARGEST_BODY as u64);
        return Err(Error::invalid(format!("a request's body may have at most {limit}")).into());
    }
    Ok(readers::on_behalf_of(user, next.run(Request::from_parts(head, body))).await)
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refused> {
        let caller = parts.extensions.get::<Self>().cloned();
        Ok(caller.ok_or_else(|| Error::unauthenticated("the caller is unknown"))?)
    }
}
