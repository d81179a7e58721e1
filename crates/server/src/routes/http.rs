//! Requests and responses. Every refusal is the same JSON, whatever layer it comes from.

use std::{io, str::FromStr};

use axum::{
    Json,
    body::{Body, Bytes},
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderValue, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use ganger_api::Error;
use ganger_spec::{BadValue, JobRef, Name};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::mpsc;
use utoipa::{IntoParams, IntoResponses};

use crate::app::blocking;

pub struct Refused(pub Error);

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

/// A larger body is decoded on another thread, so that it delays no other request.
const QUICK_TO_DECODE: usize = 64 << 10;

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Payload<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refused> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|rejection| Error::invalid(rejection.body_text()))?;
        let is_quick = bytes.len() < QUICK_TO_DECODE;
        let decode = move || {
            let json: &[u8] = if bytes.is_empty() { b"{}" } else { &bytes };
            let mut decoder = serde_json::Deserializer::from_slice(json);
            let value = serde_path_to_error::deserialize(&mut decoder).map_err(Error::invalid)?;
            decoder.end().map(|()| value).map_err(Error::invalid)
        };
        Ok(Self(if is_quick { decode() } else { blocking(decode).await }?))
    }
}

/// The sending end of a streamed response. A slow client holds back only its own stream.
pub struct Lines(mpsc::Sender<Vec<u8>>);

impl Lines {
    pub async fn send<T: Serialize>(
        &self,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for value in values {
            serde_json::to_writer(&mut bytes, &value).map_err(Error::unavailable)?;
            bytes.push(b'\n');
        }
        self.send_bytes(bytes).await
    }

    pub async fn send_bytes(&self, bytes: Vec<u8>) -> Result<(), Error> {
        if bytes.is_empty() { Ok(()) } else { self.0.send(bytes).await.map_err(Error::unavailable) }
    }
}

/// For a thread that may block.
impl io::Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .blocking_send(bytes.to_vec())
            .map_err(|_| io::Error::other("its client has gone"))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn stream<F>(produce: impl FnOnce(Lines) -> F) -> Response
where
    F: Future<Output = Result<(), Error>> + Send + 'static,
{
    stream_of("application/x-ndjson", produce)
}

/// Runs `produce` until it ends or the client leaves. If it fails, the response is cut off, and
/// the client learns the cause when it asks again.
pub fn stream_of<F>(content_type: &'static str, produce: impl FnOnce(Lines) -> F) -> Response
where
    F: Future<Output = Result<(), Error>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(2);
    let (produce, client) = (produce(Lines(sender.clone())), sender);
    let task = tokio::spawn(async move {
        tokio::select! {
            result = produce => result,
            () = client.closed() => Ok(()),
        }
    });
    let lines = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let failure = futures_util::stream::unfold(Some(task), async |task| {
        Some((Err(task?.await.ok()?.err()?), None))
    });
    let body = lines.map(Ok).chain(failure);
    ([(header::CONTENT_TYPE, content_type)], Body::from_stream(body)).into_response()
}
