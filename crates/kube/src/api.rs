//! Calls to the API server: bounded in time and number, and made only while we lead.

use std::{fmt, time::Duration};

use ganger_engine::MayAct;
use http::{Method, Request, header::CONTENT_TYPE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};

const AT_ONCE: usize = 16;
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

pub struct Api {
    pub client: kube::Client,
    may_act: MayAct,
    turns: Semaphore,
}

#[derive(Debug, Clone)]
pub struct Call {
    method: Method,
    path: String,
    media_type: &'static str,
    body: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// HTTP's; 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

impl Failure {
    /// For all that leaves the outcome open, and so is tried again.
    pub(crate) fn unanswered(message: impl ToString) -> Self {
        Self { code: 0, message: message.to_string() }
    }

    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 429 | 500..)
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self::unanswered(other),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Where the objects of one kind in one namespace are.
pub fn collection(version: &str, namespace: &str, plural: &str) -> String {
    let root = if version.contains('/') { "apis" } else { "api" };
    member(&format!("/{root}/{version}/namespaces"), namespace) + "/" + plural
}

pub fn member(collection: &str, name: &str) -> String {
    format!("{collection}/{}", utf8_percent_encode(name, ESCAPED))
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

    /// For built-in kinds, whose lists it merges by key.
    pub fn merge(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/strategic-merge-patch+json", patch)
    }

    /// A JSON Merge Patch, for any kind. A `resourceVersion` in it makes it conditional.
    pub fn patch(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    /// A JSON Patch, whose `test` steps make it conditional.
    pub fn edit(path: &str, steps: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/json-patch+json", steps)
    }
}

/// Pauses that double, for trying something again.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Backoff {
    pub async fn wait(&mut self) {
        // Callers in step with each other would meet the same refusal every time.
        sleep(self.0 * fastrand::u32(75..=100) / 100).await;
        self.0 = (self.0 * 2).min(LONGEST_PAUSE);
    }
}

impl Api {
    /// It must be called within a runtime.
    pub fn connect(config: kube::Config, may_act: MayAct) -> Result<Self, Failure> {
        Ok(Self { client: config.try_into()?, may_act, turns: Semaphore::new(AT_ONCE) })
    }

    pub async fn once<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        let _turn = self.turns.acquire().await;
        if call.method != Method::GET && !(self.may_act)() {
            return Err(Failure::unanswered("this controller no longer leads"));
        }
        let request = Request::builder().method(&call.method).uri(&call.path);
        let request = request.header(CONTENT_TYPE, call.media_type).body(call.body.clone());
        let request = request.map_err(|error| Failure { code: 400, message: error.to_string() })?;
        let answer = timeout(PATIENCE, self.client.request(request)).await;
        Ok(answer.map_err(|_| Failure::unanswered("the API server did not answer"))??)
    }

    /// Goes on through outages and throttling, until there is a real answer.
    pub async fn insist<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Failure> {
        let mut backoff = Backoff::default();
        loop {
            match self.once(call).await {
                Err(failure) if failure.is_passing() => backoff.wait().await,
                answer => return answer,
            }
        }
    }
}
