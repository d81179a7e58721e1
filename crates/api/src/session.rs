//! A live connection to a process in an attempt. Each way it is one JSON value a line.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

/// From the client.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionInput {
    /// It comes first.
    Open(Opening),
    Stdin(Data),
    /// Standard input has ended.
    Eof {},
    Resize(Size),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Opening {
    /// A program and its arguments. Empty when attaching.
    #[serde(default)]
    pub command: Vec<String>,
    /// Set to give the program a terminal.
    pub terminal: Option<Size>,
    /// The value of `TERM` for that.
    pub term: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// To the client. If it ends with no `exit`, the attempt or the connection has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionOutput {
    Stdout(Data),
    Stderr(Data),
    /// The status as a shell would report it. It comes last.
    Exit(u8),
}

/// Bytes, in Base64.
#[derive(Debug, Clone, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, format = Byte)]
pub struct Data(pub Vec<u8>);

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD
            .decode(String::deserialize(deserializer)?)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}

/// A value as one line of a session.
pub fn session_line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("it holds only plain data");
    line.push(b'\n');
    line
}
