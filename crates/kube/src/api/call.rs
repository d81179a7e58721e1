//! The requests that are sent to the API server, and their paths.

use http::{Method, Request, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// The path of the objects of one kind in one namespace.
pub fn collection_path(version: &str, namespace: &str, plural: &str) -> String {
    let root = if version.contains('/') { "apis" } else { "api" };
    object_path(&format!("/{root}/{version}/namespaces"), namespace) + "/" + plural
}

/// The path of one object in a collection.
pub fn object_path(collection: &str, name: &str) -> String {
    format!("{collection}/{}", utf8_percent_encode(name, ESCAPED))
}

/// One request, which can be sent any number of times. It has no `Debug`, because its body may be a
/// Secret.
pub struct Call {
    method: Method,
    path: String,
    media_type: &'static str,
    body: Vec<u8>,
}

impl Call {
    fn new(method: Method, path: &str, media_type: &'static str, body: &Value) -> Self {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        Self { method, path: path.to_owned(), media_type, body }
    }

    pub fn get(path: &str) -> Self {
        Self::new(Method::GET, path, "application/json", &Value::Null)
    }

    pub fn create(collection: &str, object: &Value) -> Self {
        Self::new(Method::POST, collection, "application/json", object)
    }

    pub fn delete(path: &str, options: &Value) -> Self {
        Self::new(Method::DELETE, path, "application/json", options)
    }

    /// A strategic merge patch, which merges lists by key. Only built-in kinds take one.
    pub fn strategic_patch(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/strategic-merge-patch+json", patch)
    }

    /// A JSON Merge Patch, for any kind. A `resourceVersion` in it makes it conditional.
    pub fn merge_patch(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    /// A JSON Patch, whose `test` operations make it conditional.
    pub fn json_patch(path: &str, operations: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/json-patch+json", operations)
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.method == Method::GET
    }

    pub(super) fn to_request(&self) -> http::Result<Request<Vec<u8>>> {
        Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(CONTENT_TYPE, self.media_type)
            .body(self.body.clone())
    }
}
