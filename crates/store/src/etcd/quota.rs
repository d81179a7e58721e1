//! Whether etcd has space for new work.
//!
//! etcd's status is the cheap way to ask, but before 3.6 it leaves out the quota, and 3.6.0 to
//! 3.6.5 give it only to root. Its metrics have the same figures in every version, for anybody.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    client::{Call, Client},
    error::EtcdError,
    wire::Status,
};
use crate::StoreError;

const FRESH_FOR: Duration = Duration::from_secs(1);

/// Asks etcd how full it is, at most once a second.
#[derive(Debug, Default)]
pub struct QuotaCheck {
    /// The last result, so that a burst of checks costs one request.
    last: Option<(Instant, Result<(), StoreError>)>,
    /// The quota as the metrics gave it. They are long, so they are not read each time for that.
    quota: Option<u64>,
    has_warned: bool,
}

/// The size of etcd's database, in bytes.
struct Size {
    file: u64,
    in_use: u64,
}

impl QuotaCheck {
    pub fn check(&mut self, client: &Client) -> Result<(), StoreError> {
        match &self.last {
            Some((at, result)) if at.elapsed() < FRESH_FOR => result.clone(),
            _ => {
                let result = self.ask(client);
                self.note(result.clone());
                result
            }
        }
    }

    pub fn note(&mut self, result: Result<(), StoreError>) {
        if result.is_err() {
            // Raising the quota is one remedy.
            self.quota = None;
        }
        self.last = Some((Instant::now(), result));
    }

    fn ask(&mut self, client: &Client) -> Result<(), StoreError> {
        let mut size = None;
        let mut quota = client.config.quota_bytes.or(self.quota);
        match client.call::<Status>("maintenance/status", &json!({}), &mut Call::within(FRESH_FOR))
        {
            Ok(status) if status.errors.iter().any(|error| error.contains("NOSPACE")) => {
                return Err(EtcdError::NoSpace.into());
            }
            Ok(Status { db_size, db_size_in_use, db_size_quota, .. }) => {
                size = Some(Size { file: db_size.0 as u64, in_use: db_size_in_use.0 as u64 });
                if db_size_quota.0 > 0 {
                    quota = Some(db_size_quota.0 as u64);
                }
            }
            Err(EtcdError::Refused(_)) => {}
            // An etcd that does not answer is left to fail the commit.
            Err(_) => return Ok(()),
        }
        if size.is_none() || quota.is_none() {
            let metrics = client.metrics(FRESH_FOR).unwrap_or_default();
            self.quota = gauge(&metrics, "etcd_server_quota_backend_bytes");
            size = size.or_else(|| Size::from_metrics(&metrics));
            quota = client.config.quota_bytes.or(self.quota).or(quota);
        }
        if let Some((size, quota)) = size.zip(quota) {
            return size.check(quota);
        }
        if !self.has_warned {
            self.has_warned = true;
            tracing::warn!(
                "neither etcd's status nor its /metrics says how full it is, so new jobs are not \
                 refused as it nears its quota"
            );
        }
        Ok(())
    }
}

impl Size {
    fn from_metrics(metrics: &str) -> Option<Self> {
        Some(Self {
            file: gauge(metrics, "etcd_mvcc_db_total_size_in_bytes")?,
            in_use: gauge(metrics, "etcd_mvcc_db_total_size_in_use_in_bytes")?,
        })
    }

    /// Once its file reaches the quota etcd takes no writes at all, so the last tenth is for work
    /// under way. Compaction does not shrink the file, so ample free pages count as room; a few
    /// do not, as they may be too scattered to use.
    fn check(self, quota: u64) -> Result<(), StoreError> {
        let Self { file, in_use } = self;
        if file > quota / 10 * 9 && in_use > quota / 3 * 2 {
            return Err(StoreError::Full(format!(
                "etcd takes {file} bytes of its quota of {quota}; compact and defragment it, or \
                 raise the quota"
            )));
        }
        Ok(())
    }
}

/// A figure above zero in Prometheus's text format, where it may be written as `2.1e+09`.
fn gauge(metrics: &str, name: &str) -> Option<u64> {
    let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    let value: f64 = value.parse().ok()?;
    (value > 0.0).then_some(value as u64)
}
