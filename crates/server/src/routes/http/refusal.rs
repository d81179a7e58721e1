//! Every refusal is the same JSON, whatever layer it comes from.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use ganger_api::Error;
use utoipa::IntoResponses;

/// An error as a reply: its kind gives the status, and its JSON the body.
pub struct Refused(pub Error);

/// What most routes return.
pub type Reply<T> = Result<Json<T>, Refused>;

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.error.status()).expect("a kind has a status");
        let mut response = (status, Json(self.0)).into_response();
        if status == StatusCode::UNAUTHORIZED {
            let scheme = HeaderValue::from_static("Bearer");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
        }
        response
    }
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes `Refused` in the OpenAPI document")]
pub enum Refusals {
    /// The request is wrong.
    #[response(status = 400)]
    Invalid(Error),
    /// There is no token, or it is unknown or revoked.
    #[response(status = 401)]
    Unauthenticated(Error),
    /// The token does not allow it.
    #[response(status = 403)]
    Forbidden(Error),
    /// There is no such job, task, attempt, queue or node.
    #[response(status = 404)]
    NotFound(Error),
    /// The state of the job or queue does not allow it, or a name means several live jobs.
    #[response(status = 409)]
    Conflict(Error),
    /// The server could not do it.
    #[response(status = 503)]
    Unavailable(Error),
}
