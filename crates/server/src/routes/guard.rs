//! Stands before every route, and applies the policy to it.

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

use super::{
    LARGEST_BODY,
    http::{JobPath, Refused},
};
use crate::{
    access::{Caller, Need},
    app::App,
    readers,
};

pub async fn guard(
    State(app): State<Arc<App>>,
    caller: Caller,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    let (mut head, body) = request.into_parts();
    let need = Need::of(head.method.as_str(), route.as_str());
    let job = async {
        let JobPath(job) = JobPath::from_request_parts(&mut head, &()).await.map_err(|it| it.0)?;
        app.find(&caller, job).await
    };
    let user = Some(caller.name.clone());
    readers::on_behalf_of(user.clone(), caller.check(need, job)).await?;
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
