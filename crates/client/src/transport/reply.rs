//! Reading a reply: whole, by lines, or as it comes.

use std::{fmt::Display, io::Write};

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::de::DeserializeOwned;

use super::{
    request::{Connection, HttpRequest},
    servers::Watchdog,
};
use crate::error::{Error, Result};

/// The body of a successful reply, which may still be arriving.
pub struct Reply {
    body: Incoming,
    unread: BytesMut,
    /// Only a remote server needs one.
    watchdog: Option<Watchdog>,
}

impl Reply {
    /// Sends the request. Any answer but a success is an error.
    pub(super) async fn to(request: HttpRequest, mut connection: Connection) -> Result<Self> {
        let response = connection.send_request(request).await.map_err(Error::disconnected)?;
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(Self { body, unread: BytesMut::new(), watchdog: None });
        }
        let body = body.collect().await.map_err(Error::disconnected)?.to_bytes();
        Err(match serde_json::from_slice(&body) {
            Ok(refusal) => Error::Refused(refusal),
            Err(_) => {
                unexpected(format_args!("{} {}", head.status, String::from_utf8_lossy(&body)))
            }
        })
    }

    pub(super) fn watched_by(self, watchdog: Watchdog) -> Self {
        Self { watchdog: Some(watchdog), ..self }
    }

    /// The next bytes of the body, or `None` at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let frame = async { self.body.frame().await.transpose().map_err(Error::disconnected) };
        let frame = match &self.watchdog {
            Some(watchdog) => watchdog.guard(frame).await?,
            None => frame.await?,
        };
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Copies the whole body to `out`. `what` names the body, if `out` fails.
    pub(crate) async fn copy_to(mut self, mut out: impl Write, what: &str) -> Result<()> {
        while let Some(chunk) = self.chunk().await? {
            out.write_all(&chunk)
                .map_err(|error| Error::Failed(format!("cannot write {what}: {error}")))?;
        }
        Ok(())
    }

    /// The whole body as one value.
    pub(crate) async fn json<T: DeserializeOwned>(mut self) -> Result<T> {
        while let Some(chunk) = self.chunk().await? {
            self.unread.extend_from_slice(&chunk);
        }
        serde_json::from_slice(&self.unread).map_err(unexpected)
    }

    /// The next value of a body that has one on each line.
    pub(crate) async fn json_line<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut searched = 0;
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread[searched..]) {
                let line = self.unread.split_to(searched + end + 1);
                return serde_json::from_slice(&line).map(Some).map_err(unexpected);
            }
            searched = self.unread.len();
            match self.chunk().await? {
                Some(chunk) => self.unread.extend_from_slice(&chunk),
                None if self.unread.is_empty() => return Ok(None),
                None => return Err(Error::disconnected("the reply ended within a line")),
            }
        }
    }
}

fn unexpected(cause: impl Display) -> Error {
    Error::Failed(format!(
        "cannot understand the server ({cause}); if it is another version, `ganger server stop` \
         makes way for this one"
    ))
}
