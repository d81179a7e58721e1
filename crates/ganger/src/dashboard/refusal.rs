//! Errors as replies, in the form that the server gives them.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};

use crate::error::Error;

impl From<ganger_api::Error> for Error {
    fn from(refusal: ganger_api::Error) -> Self {
        Self::Client(refusal.into())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        use ganger_client::Error::{Input, Refused};
        let refusal = match self {
            Self::Client(Refused(refusal)) => refusal,
            Self::Input(cause) | Self::Rejected(cause) | Self::Client(Input(cause)) => {
                ganger_api::Error::invalid(cause)
            }
            other => ganger_api::Error::unavailable(other),
        };
        let status = StatusCode::from_u16(refusal.error.status()).unwrap_or_default();
        (status, Json(refusal)).into_response()
    }
}
