//! Requests, and the paths that they go to.

use std::convert::Infallible;

use bytes::Bytes;
use ganger_spec::Name;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{Method, client::conn::http1::SendRequest, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;

use crate::error::{Error, Result};

/// Boxed, so that a whole body and a session's endless one take the same path.
type Body = UnsyncBoxBody<Bytes, Infallible>;

/// A request that can be sent once. It has no `Host` yet, and no token.
pub type HttpRequest = hyper::Request<Body>;
pub(super) type Connection = SendRequest<Body>;

/// A request whose whole body is at hand, so that it can be sent again.
pub struct Request {
    method: Method,
    path: String,
    body: Bytes,
    media_type: &'static str,
    /// A header that says something by being there.
    flag: Option<&'static str>,
}

impl Request {
    pub fn new(method: Method, path: String, json: Bytes) -> Self {
        Self { method, path, body: json, media_type: "application/json", flag: None }
    }

    pub fn get(path: String) -> Self {
        Self::new(Method::GET, path, Bytes::new())
    }

    pub fn delete(path: String) -> Self {
        Self::new(Method::DELETE, path, Bytes::new())
    }

    pub fn post_empty(path: String) -> Self {
        Self::new(Method::POST, path, Bytes::new())
    }

    pub fn post(path: String, body: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_vec(body).map_err(Error::failed)?;
        Ok(Self::new(Method::POST, path, json.into()))
    }

    pub fn put_gzip(path: String, body: Bytes) -> Self {
        Self { media_type: "application/gzip", ..Self::new(Method::PUT, path, body) }
    }

    pub fn with_flag(self, flag: Option<&'static str>) -> Self {
        Self { flag, ..self }
    }

    pub fn body_size(&self) -> usize {
        self.body.len()
    }

    pub fn to_http(&self) -> Result<HttpRequest> {
        let mut request = hyper::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::CONTENT_TYPE, self.media_type);
        if let Some(flag) = self.flag {
            request = request.header(flag, "true");
        }
        request.body(Full::new(self.body.clone()).boxed_unsync()).map_err(Error::input)
    }
}

/// `/v1/COLLECTION/NAME`, followed by `rest`.
pub fn item_path(collection: &str, name: &Name, rest: &str) -> String {
    format!("/v1/{collection}/{}{rest}", utf8_percent_encode(name.as_str(), NON_ALPHANUMERIC))
}

pub fn with_query(path: String, query: &impl Serialize) -> Result<String> {
    let query = serde_urlencoded::to_string(query).map_err(Error::failed)?;
    Ok(if query.is_empty() { path } else { path + "?" + &query })
}
