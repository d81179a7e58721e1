//! One HTTP exchange over the server's socket.

use std::{fmt::Display, os::unix::net::UnixStream};

use bytes::{Bytes, BytesMut};
use http_body_util::{BodyExt, Full};
use hyper::{Method, body::Incoming, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde::{Serialize, de::DeserializeOwned};

use crate::error::{Error, Result};

pub struct Request {
    method: Method,
    path: String,
    body: Bytes,
}

impl Request {
    pub fn bare(method: Method, path: String) -> Self {
        Self { method, path, body: Bytes::new() }
    }

    pub fn get(path: String, query: &impl Serialize) -> Result<Self> {
        let query = serde_urlencoded::to_string(query).map_err(Error::failed)?;
        Ok(Self::bare(Method::GET, if query.is_empty() { path } else { path + "?" + &query }))
    }

    pub fn post(path: String, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(Error::failed)?.into();
        Ok(Self { method: Method::POST, path, body })
    }

    pub fn size(&self) -> usize {
        self.body.len()
    }

    /// Returns the body of a success; any other answer is an error.
    pub async fn send(&self, stream: UnixStream) -> Result<Reply> {
        let request = hyper::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::HOST, "ganger")
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::new(self.body.clone()))
            .map_err(Error::input)?;
        stream.set_nonblocking(true).map_err(Error::failed)?;
        let stream = tokio::net::UnixStream::from_std(stream).map_err(Error::failed)?;
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
        tokio::spawn(connection);

        let (head, body) = sender.send_request(request).await.map_err(broken)?.into_parts();
        if head.status.is_success() {
            return Ok(Reply { body, unread: BytesMut::new() });
        }
        let body = body.collect().await.map_err(broken)?.to_bytes();
        Err(serde_json::from_slice(&body).map(Error::Refused).unwrap_or_else(|_| {
            unexpected(format_args!("{} {}", head.status, String::from_utf8_lossy(&body)))
        }))
    }
}

pub struct Reply {
    body: Incoming,
    unread: BytesMut,
}

impl Reply {
    /// The whole body as one value.
    pub async fn value<T: DeserializeOwned>(self) -> Result<T> {
        let body = self.body.collect().await.map_err(broken)?.to_bytes();
        serde_json::from_slice(&body).map_err(unexpected)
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
            match self.body.frame().await.transpose().map_err(broken)? {
                Some(frame) => {
                    self.unread.extend_from_slice(&frame.into_data().unwrap_or_default())
                }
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
