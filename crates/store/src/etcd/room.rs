//! Whether etcd has space for new work.

use std::time::{Duration, Instant};

use serde_json::json;

use super::client::{Call, Client};
use super::failure::Failure;
use super::wire::Status;
use crate::StoreError;

const FRESH_FOR: Duration = Duration::from_secs(1);

/// The last verdict, so that a burst of checks costs one request.
#[derive(Debug, Default)]
pub struct Room(Option<(Instant, Result<(), StoreError>)>);

impl Room {
    pub fn check(&mut self, client: &Client) -> Result<(), StoreError> {
        match &self.0 {
            Some((at, verdict)) if at.elapsed() < FRESH_FOR => verdict.clone(),
            _ => {
                let verdict = ask(client);
                self.note(verdict.clone());
                verdict
            }
        }
    }

    pub fn note(&mut self, verdict: Result<(), StoreError>) {
        self.0 = Some((Instant::now(), verdict));
    }
}

fn ask(client: &Client) -> Result<(), StoreError> {
    // Some versions tell only their root user. With no answer, it is left to the commit to fail.
    let status = client.call("maintenance/status", &json!({}), &mut Call::within(FRESH_FOR));
    let Status { db_size, db_size_in_use, db_size_quota, errors } = status.unwrap_or_default();
    if errors.iter().any(|error| error.contains("NOSPACE")) {
        return Err(Failure::NoSpace.into());
    }
    let (size, used) = (db_size.0 as u64, db_size_in_use.0 as u64);
    let reported = u64::try_from(db_size_quota.0).ok().filter(|quota| *quota > 0);
    match reported.or(client.config.quota_bytes) {
        // Once its file reaches the quota etcd takes no writes at all, so the last tenth is for
        // work under way. Compaction does not shrink the file, so ample free pages count as room;
        // a few do not, as they may be too scattered to use.
        Some(quota) if size > quota / 10 * 9 && used > quota / 3 * 2 => {
            Err(StoreError::Full(format!(
                "etcd takes {size} bytes of its quota of {quota}; compact and defragment it, or raise the quota"
            )))
        }
        _ => Ok(()),
    }
}
