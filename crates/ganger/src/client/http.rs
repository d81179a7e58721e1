//! One HTTP exchange.

use std::{fmt::Display, os::unix::net::UnixStream};

use bytes::{Bytes, BytesMut};
use ganger_client::net::shake_hands;
use http_body_util::{BodyExt, Full};
use hyper::{
    Method,
    body::Incoming,
    client::conn::http1::SendRequest,
    header::{self, HeaderValue},
};
use serde::{Serialize, de::DeserializeOwned};

use super::remote::Pulse;
use crate::error::{Error, Result};

pub type Link = SendRequest<Full<Bytes>>;

pub struct Request {
    method: Method,
    path: String,
    body: Bytes,
    media_type: &'static str,
    /// A header that says something by being there.
    flag: Option<&'static str>,
}

const JSON: &str = "application/json";

pub fn with_query(path: String, query: &impl Serialize) -> Result<String> {
    let query = serde_urlencoded::to_string(query).map_err(Error::failed)?;
    Ok(if query.is_empty() { path } else { path + "?" + &query })
}

impl Request {
    pub fn bare(method: Method, path: String) -> Self {
        Self::of(method, path, Bytes::new())
    }

    pub fn of(method: Method, path: String, body: Bytes) -> Self {
        Self { method, path, body, media_type: JSON, flag: None }
    }

    pub fn put_gzip(path: String, body: Bytes) -> Self {
        Self { method: Method::PUT, path, body, media_type: "application/gzip", flag: None }
    }

    pub fn get(path: String, query: &impl Serialize) -> Result<Self> {
        Ok(Self::bare(Method::GET, with_query(path, query)?))
    }

    pub fn post(path: String, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(Error::failed)?.into();
        Ok(Self { method: Method::POST, path, body, media_type: JSON, flag: None })
    }

    pub fn with_flag(self, flag: Option<&'static str>) -> Self {
        Self { flag, ..self }
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    pub async fn send_on_socket(&self, stream: UnixStream) -> Result<Reply> {
        stream.set_nonblocking(true).map_err(Error::failed)?;
        let stream = tokio::net::UnixStream::from_std(stream).map_err(Error::failed)?;
        self.send(shake_hands(stream).await.map_err(broken)?, "ganger", None).await
    }

    /// Returns the body of a success; any other answer is an error.
    pub async fn send(
        &self,
        mut link: Link,
        host: &str,
        authorization: Option<&HeaderValue>,
    ) -> Result<Reply> {
        let mut request = hyper::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::HOST, host)
            .header(header::CONTENT_TYPE, self.media_type)
            .body(Full::new(self.body.clone()))
            .map_err(Error::input)?;
        request.headers_mut().extend(authorization.map(|it| (header::AUTHORIZATION, it.clone())));
        if let Some(flag) = self.flag {
            request.headers_mut().insert(flag, HeaderValue::from_static("true"));
        }

        Reply::of(link.send_request(request).await.map_err(broken)?).await
    }
}

pub struct Reply {
    body: Incoming,
    unread: BytesMut,
    pulse: Option<Pulse>,
}

impl Reply {
    pub async fn of(response: hyper::Response<Incoming>) -> Result<Self> {
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(Reply { body, unread: BytesMut::new(), pulse: None });
        }
        let body = body.collect().await.map_err(broken)?.to_bytes();
        Err(serde_json::from_slice(&body).map(Error::Refused).unwrap_or_else(|_| {
            unexpected(format_args!("{} {}", head.status, String::from_utf8_lossy(&body)))
        }))
    }

    pub fn watched_by(self, pulse: Pulse) -> Self {
        Self { pulse: Some(pulse), ..self }
    }

    /// The next bytes of the body, as they come.
    pub async fn piece(&mut self) -> Result<Option<Bytes>> {
        let frame = async { self.body.frame().await.transpose().map_err(broken) };
        let frame = match &self.pulse {
            Some(pulse) => pulse.guard(frame).await,
            None => frame.await,
        };
        Ok(frame?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The whole body as one value.
    pub async fn value<T: DeserializeOwned>(mut self) -> Result<T> {
        while let Some(piece) = self.piece().await? {
            self.unread.extend_from_slice(&piece);
        }
        serde_json::from_slice(&self.unread).map_err(unexpected)
    }

    /// The next value of a body that has one on each line.
    pub async fn line<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread[searched..]) {
                let line = self.unread.split_to(searched + end + 1);
                return serde_json::from_slice(&line).map(Some).map_err(unexpected);
            }
            searched = self.unread.len();
            match self.piece().await? {
                Some(piece) => self.unread.extend_from_slice(&piece),
                None if self.unread.is_empty() => return Ok(None),
                None => return Err(broken("the reply ended within a line")),
            }
        }
    }
}

pub fn broken(cause: impl Display) -> Error {
    Error::Disconnected(cause.to_string())
}

fn unexpected(cause: impl Display) -> Error {
    Error::failed(format!(
        "cannot understand the server ({cause}); if it is another version, `ganger server stop` \
         makes way for this one"
    ))
}
