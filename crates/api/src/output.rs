//! Tasks' output on its way to a client.

use base64::{Engine, engine::general_purpose::STANDARD};
use ganger_spec::Name;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The header that marks a request for logs as the one that the job's submit announced. It is a
/// header so that a server that does not know it ignores it.
pub const ATTACHED_HEADER: &str = "ganger-attached";

/// Which of a task's streams some output was written to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

/// One line of a log stream. A stream that closes without `end` was cut off.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// The first line. `replicas` is how many the request covers.
    Begin {
        replicas: u64,
        /// With `tail`, the value of `from` that goes on from here, for a stream that is cut off
        /// before its first chunk.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        next: Option<String>,
    },
    Chunk(Chunk),
    End {},
}

/// Bytes as the task wrote them, which need not be whole lines.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Chunk {
    pub task: Name,
    pub index: u32,
    /// How many replicas the task has.
    pub replicas: u32,
    pub attempt: u32,
    pub stream: Stream,
    /// When the task wrote the bytes. Ganger's notices have no time, and nor has what release 0.1.0
    /// logged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    /// The value of `from` that goes on after this chunk.
    pub next: String,
    /// The bytes, if they are UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The bytes in Base64, if they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base64: Option<String>,
}

impl Chunk {
    /// The `text` and `base64` fields for these bytes.
    pub fn encode(bytes: Vec<u8>) -> (Option<String>, Option<String>) {
        match String::from_utf8(bytes) {
            Ok(text) => (Some(text), None),
            Err(error) => (None, Some(STANDARD.encode(error.as_bytes()))),
        }
    }

    pub fn into_bytes(self) -> Result<Vec<u8>, base64::DecodeError> {
        match self.base64 {
            Some(encoded) => STANDARD.decode(encoded),
            None => Ok(self.text.unwrap_or_default().into_bytes()),
        }
    }
}
