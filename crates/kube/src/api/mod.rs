//! Calls to the API server.

mod backoff;
mod call;
mod error;

use std::time::Duration;

use ganger_engine::MayAct;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::timeout};

pub use self::{
    backoff::Backoff,
    call::{Call, collection_path, object_path},
    error::ApiError,
};

const MAX_CONCURRENT_CALLS: usize = 16;
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection to the API server.
///
/// Its calls are bounded in time and in number, and one that changes something is sent only while
/// this controller is the leader.
pub struct Api {
    /// The bare client, for streams. None of those guarantees holds for it.
    pub client: kube::Client,
    may_act: MayAct,
    permits: Semaphore,
}

impl Api {
    /// The caller must be within a tokio runtime.
    pub fn connect(config: kube::Config, may_act: MayAct) -> Result<Self, ApiError> {
        let client = config.try_into()?;
        Ok(Self { client, may_act, permits: Semaphore::new(MAX_CONCURRENT_CALLS) })
    }

    /// Sends the call once.
    pub async fn send<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        let _permit = self.permits.acquire().await;
        if !call.is_read_only() && !(self.may_act)() {
            return Err(ApiError::unanswered("this controller no longer leads"));
        }
        match timeout(CALL_TIMEOUT, self.client.request(call.to_request()?)).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(ApiError::unanswered("the API server did not answer")),
        }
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
