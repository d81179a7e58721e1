//! The stored types that belong to no other crate.

use std::{fmt, ops::Range};

use ganger_api::Token;
use ganger_core::{AttemptId, PieceContent, Time};
use ganger_services::{service, template};
use ganger_spec::{Digest, JobId, Name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A random number that tells one store from another, and outlasts backups and repairs. It is
/// displayed as 16 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InstallationId(pub u64);

impl fmt::Display for InstallationId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Whose work a store goes on with. A store that has no such record has only its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Succession {
    /// The store is new, and its engine has yet to look for a predecessor.
    Open,
    /// The ids up to these are the predecessors'.
    Of { installation: InstallationId, last_job: JobId, last_attempt: AttemptId },
}

/// An API token. Its secret is not stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRecord {
    pub token: Token,
    /// The SHA-256 of the secret.
    pub hash: [u8; 32],
}

/// A piece of a shared environment, which names its smaller pieces by their digests.
pub type StoredPiece = PieceContent<Digest>;

/// How many jobs and larger pieces have a piece.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct UseCount(pub u64);

/// The record of a service or a stored job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ParentRecord {
    Service(service::Record),
    Template(template::Record),
}

/// A webhook's settings, and the bounds of its queue.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WebhookRecord {
    pub name: Name,
    pub url: String,
    pub events: Vec<String>,
    pub secret: String,
    /// When the webhook was added. No two have the same time, so it is part of each delivery's id.
    pub created: Time,
    /// The numbers of the notifications that wait.
    pub waiting: Range<u64>,
    pub dropped: u64,
    /// Why the last try failed, if it did.
    #[serde(skip)]
    pub error: Option<String>,
}

/// An event that waits to be sent to a webhook.
#[derive(Debug, Serialize, Deserialize)]
pub struct Notification {
    pub at: Time,
    pub body: Value,
}

/// How far a store has been migrated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub version: u32,
    /// While the migration to `version` is under way, the first live job that it has yet to do.
    pub next_job: Option<JobId>,
}
