//! Calls to the API server, and watches of it.
//!
//! At debug level every call is logged with its verb, path, status and duration. No body, header or
//! credential is logged, or quoted in an error.

mod backoff;
mod call;
mod client;
mod error;
mod event;
mod oidc;
pub(crate) mod redact;
#[cfg(test)]
mod tests;
mod watch;

use std::time::Duration;

use ganger_engine::MayAct;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::timeout};

use self::client::OpenedWatches;
pub use self::{
    backoff::{Backoff, RateLimit},
    call::{Call, collection_path, object_path},
    client::Access,
    error::ApiError,
    event::EventType,
};

const MAX_CONCURRENT_CALLS: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A client for a single task, such as a session, that has no [`Api`] at hand.
pub(crate) fn client(access: &Access) -> Result<kube::Client, String> {
    client::connect(access.clone(), &OpenedWatches::default())
        .map_err(|error| redact::describe(&error))
}

/// A connection to the API server.
///
/// Its calls are bounded in time and in number, and one that changes something is sent only while
/// this controller is the leader.
pub struct Api {
    /// The bare client, for streams. None of those guarantees holds for it.
    pub client: kube::Client,
    may_act: MayAct,
    permits: Semaphore,
    opened_watches: OpenedWatches,
}

impl Api {
    /// The caller must be within a tokio runtime.
    pub fn connect(access: Access, may_act: MayAct) -> Result<Self, ApiError> {
        let opened_watches = OpenedWatches::default();
        let client = client::connect(access, &opened_watches)?;
        Ok(Self { client, may_act, permits: Semaphore::new(MAX_CONCURRENT_CALLS), opened_watches })
    }

    /// Sends the call once.
    pub async fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        let _permit = self.permits.acquire().await;
        if !call.is_read_only() && !(self.may_act)() {
            return Err(ApiError::unanswered("this controller no longer leads"));
        }
        let Ok(answer) = timeout(CALL_TIMEOUT, self.client.request_text(call.to_request()?)).await
        else {
            return Err(ApiError::unanswered("the API server did not answer"));
        };
        // The library would log an answer that it cannot parse, and this one may be a Secret.
        Ok(serde_json::from_str(&answer?).map_err(kube::Error::SerdeError)?)
    }

    /// Sends the call through outages and throttling, until it succeeds or is refused for good.
    pub async fn send_with_retries<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        let mut backoff = Backoff::default();
        loop {
            match self.send(call).await {
                Err(error) if error.is_transient() => backoff.wait().await,
                answer => return answer,
            }
        }
    }
}
