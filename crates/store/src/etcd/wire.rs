//! The messages of etcd's JSON gateway. Bytes are base64, 64-bit numbers are strings, and a field
//! with its default value is left out.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{
    Deserialize, Serialize, Serializer,
    de::{Deserializer, Error},
};

use crate::Order;

/// A key or a value.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(Error::custom)
    }
}

/// A 64-bit number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Int(pub i64);

impl Serialize for Int {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Int {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(Error::custom)
    }
}

/// The keys from the first up to, but not including, the second.
pub type KeyRange = (Vec<u8>, Vec<u8>);

/// A transaction: `success` is carried out if every comparison holds, and `failure` otherwise.
#[derive(Debug, Serialize)]
pub struct Txn {
    pub compare: Vec<Compare>,
    pub success: Vec<Request>,
    pub failure: Vec<Request>,
}

/// A test of a key's creation revision or its value, for equality.
#[derive(Debug, Clone, Serialize)]
#[serde(tag = "target", rename_all = "UPPERCASE")]
pub enum Compare {
    Create { key: Bytes, create_revision: Int },
    Value { key: Bytes, value: Bytes },
}

impl Compare {
    pub fn created_at(key: &[u8], revision: Int) -> Self {
        Self::Create { key: Bytes(key.to_vec()), create_revision: revision }
    }

    pub fn absent(key: &[u8]) -> Self {
        Self::created_at(key, Int(0))
    }

    pub fn holds(key: &[u8], value: &[u8]) -> Self {
        Self::Value { key: Bytes(key.to_vec()), value: Bytes(value.to_vec()) }
    }
}

/// One operation of a transaction.
#[derive(Debug, Clone, Serialize)]
pub enum Request {
    #[serde(rename = "request_range")]
    Range(Range),
    #[serde(rename = "request_put")]
    Put { key: Bytes, value: Bytes, lease: Int },
    #[serde(rename = "request_delete_range")]
    Delete { key: Bytes, range_end: Bytes },
}

impl Request {
    pub fn get(key: &[u8]) -> Self {
        Self::Range(Range::key(key.to_vec()))
    }

    pub fn put(key: Vec<u8>, value: Vec<u8>) -> Self {
        Self::Put { key: Bytes(key), value: Bytes(value), lease: Int(0) }
    }

    pub fn delete(key: Vec<u8>) -> Self {
        Self::delete_all((key, Vec::new()))
    }

    pub fn delete_all((from, to): KeyRange) -> Self {
        Self::Delete { key: Bytes(from), range_end: Bytes(to) }
    }
}

/// A request to read one key or a range of them.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Range {
    key: Bytes,
    #[serde(skip_serializing_if = "is_default")]
    range_end: Bytes,
    limit: Int,
    /// The revision to read at, or zero for the latest.
    revision: Int,
    #[serde(skip_serializing_if = "is_default")]
    sort_order: Option<&'static str>,
    keys_only: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Range {
    pub fn key(key: Vec<u8>) -> Self {
        Self { key: Bytes(key), ..Self::default() }
    }

    pub fn at(&self, revision: Int) -> Self {
        Self { revision, ..self.clone() }
    }

    /// Asks for up to `limit` entries, or for all if it is zero.
    pub fn page((from, to): KeyRange, order: Order, limit: usize) -> Self {
        // Asking for the order that keys have anyway makes some versions load and sort them all.
        let sort_order = (order == Order::Descending).then_some("DESCEND");
        Self { range_end: Bytes(to), limit: Int(limit as i64), sort_order, ..Self::key(from) }
    }

    /// Asks for the number of keys, and the first of them.
    pub fn probe(range: KeyRange) -> Self {
        Self { keys_only: true, ..Self::page(range, Order::Ascending, 1) }
    }
}

/// The reply to a [`Txn`].
#[derive(Debug, Deserialize)]
pub struct TxnReply {
    pub header: Header,
    #[serde(default)]
    pub succeeded: bool,
    #[serde(default)]
    responses: Vec<Response>,
}

impl TxnReply {
    /// What the first request found.
    pub fn found(self) -> Option<KeyValue> {
        self.responses.into_iter().next()?.response_range.first()
    }
}

/// The start of every reply, with etcd's revision at that moment.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub revision: Int,
}

#[derive(Debug, Default, Deserialize)]
struct Response {
    #[serde(default)]
    response_range: RangeReply,
}

/// The reply to a [`Range`].
#[derive(Debug, Default, Deserialize)]
pub struct RangeReply {
    pub header: Header,
    #[serde(default)]
    pub kvs: Vec<KeyValue>,
    /// The number of keys in the whole range, whatever the limit.
    #[serde(default)]
    count: Int,
}

impl RangeReply {
    pub fn count(&self) -> usize {
        self.count.0 as usize
    }

    pub fn first(self) -> Option<KeyValue> {
        self.kvs.into_iter().next()
    }
}

/// A key as etcd has it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct KeyValue {
    pub key: Bytes,
    pub value: Bytes,
    pub create_revision: Int,
    pub lease: Int,
}

/// A lease, in requests and in replies.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    #[serde(rename = "ID")]
    pub id: Int,
    /// The time to live in seconds. It is zero in the renewal of a lease that has expired.
    #[serde(rename = "TTL", skip_serializing_if = "is_default")]
    pub ttl: Int,
}

/// One message of a stream, which has no result if the stream has failed.
#[derive(Debug, Deserialize)]
pub struct Streamed<T> {
    pub result: T,
}

/// A member's report on its database.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub db_size: Int,
    pub db_size_in_use: Int,
    pub db_size_quota: Int,
    /// The member's errors, including its alarms.
    pub errors: Vec<String>,
}

/// The reply to a login.
#[derive(Deserialize)]
pub struct Token {
    pub token: String,
}

/// The text of an error, whose place depends on the version and on whether a stream failed.
pub fn error_message(body: &[u8]) -> String {
    let json: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let places = [&json["message"], &json["error"]["message"], &json["error"]];
    match places.into_iter().find_map(|place| place.as_str()) {
        Some(message) => message.to_owned(),
        // A reply of etcd's that we cannot read may hold a value or a token. Other text is from
        // some other program at that address, and helps to tell which.
        None if body.trim_ascii_start().starts_with(b"{") => "its reply cannot be read".into(),
        None => body[..body.len().min(200)].trim_ascii().escape_ascii().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_is_no_error_is_not_quoted() {
        assert_eq!(error_message(br#"{"message":"no leader"}"#), "no leader");
        assert_eq!(error_message(b"404 page not found\n"), "404 page not found");
        for reply in [r#"{"header":{"revision":7},"token":"sesame"}"#, r#"{"token":"sesame"#] {
            assert!(!error_message(reply.as_bytes()).contains("sesame"));
        }
    }
}
