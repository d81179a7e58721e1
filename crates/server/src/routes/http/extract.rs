//! The values in a request's path, query and body.
//!
//! The `*Path` types have no comments, since those would become part of the OpenAPI document.

use std::str::FromStr;

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::request::Parts,
};
use ganger_api::Error;
use ganger_spec::{BadValue, JobRef, JsonSize, Name};
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use super::Refused;
use crate::os::blocking;

#[derive(IntoParams)]
#[into_params(names("job"), parameter_in = Path)]
pub struct JobPath(
    /// An id or a name.
    pub JobRef,
);

#[derive(IntoParams)]
#[into_params(names("queue"), parameter_in = Path)]
pub struct QueuePath(pub Name);

#[derive(IntoParams)]
#[into_params(names("node"), parameter_in = Path)]
pub struct NodePath(pub Name);

#[derive(IntoParams)]
#[into_params(names("token"), parameter_in = Path)]
pub struct TokenPath(pub Name);

#[derive(IntoParams)]
#[into_params(names("webhook"), parameter_in = Path)]
pub struct WebhookPath(pub Name);

#[derive(IntoParams)]
#[into_params(names("digest"), parameter_in = Path)]
pub struct DigestPath(pub ganger_spec::Digest);

#[derive(IntoParams, serde::Deserialize)]
#[into_params(parameter_in = Path)]
pub struct DefinitionPath {
    pub kind: Name,
    pub name: Name,
}

impl<S: Sync + Send> FromRequestParts<S> for DefinitionPath {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refused> {
        let path = extract::Path::from_request_parts(parts, &()).await;
        Ok(path.map_err(|rejection| Error::invalid(rejection.body_text()))?.0)
    }
}

async fn path_value<T: FromStr<Err = BadValue>>(parts: &mut Parts) -> Result<T, Refused> {
    let path = extract::Path::<String>::from_request_parts(parts, &()).await;
    let text = path.map_err(|rejection| Error::invalid(rejection.body_text()))?;
    Ok(text.parse().map_err(Error::invalid)?)
}

macro_rules! from_path {
    ($($wrapper:ty),*) => {$(
        impl<S: Sync> FromRequestParts<S> for $wrapper {
            type Rejection = Refused;

            async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refused> {
                path_value(parts).await.map(Self)
            }
        }
    )*};
}

from_path!(JobPath, QueuePath, NodePath, TokenPath, WebhookPath, DigestPath);

/// The parameters of the query string.
pub struct Params<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refused> {
        let query = extract::Query::try_from_uri(&parts.uri);
        Ok(Self(query.map_err(|rejection| Error::invalid(rejection.body_text()))?.0))
    }
}

/// A JSON body; none counts as `{}`.
pub struct Payload<T>(pub T);

/// A [`Payload`], for a route whose own work grows with it.
pub struct MeasuredPayload<T> {
    pub value: T,
    /// Whether the body is too brief to be worth another thread.
    pub is_small: bool,
}

/// A larger body is decoded on another thread, so that it delays no other request.
const QUICK_TO_DECODE: usize = 64 << 10;

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Payload<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refused> {
        Ok(Self(MeasuredPayload::from_request(request, state).await?.value))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for MeasuredPayload<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refused> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|rejection| Error::invalid(rejection.body_text()))?;
        let is_small = bytes.len() < QUICK_TO_DECODE;
        let value = if is_small { decode(&bytes) } else { blocking(move || decode(&bytes)).await }?;
        Ok(Self { value, is_small })
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let mut size = JsonSize::default();
    size.add_text(body);
    if let Some(limit) = size.passed_limit() {
        return Err(Error::invalid(format!("the request is over the limit of {limit}")));
    }
    let mut decoder =
        serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { body });
    let value = serde_path_to_error::deserialize(&mut decoder).map_err(Error::invalid)?;
    decoder.end().map(|()| value).map_err(Error::invalid)
}
