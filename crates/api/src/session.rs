//! A live connection to a process in an attempt. In each direction it carries one JSON value a
//! line.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

/// One line that the client sends in a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionInput {
    /// The first line, which says what to run.
    Open(Opening),
    Stdin(Data),
    /// Standard input has ended.
    Eof {},
    Resize(Size),
    /// Has a task's terminal close the session, once it has taken the input before this line.
    Detach {},
}

/// What a session runs, and on what terminal.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Opening {
    /// A program and its arguments. Empty when attaching.
    #[serde(default)]
    pub command: Vec<String>,
    /// The size of a terminal to give the program; null for none.
    pub terminal: Option<Size>,
    /// The value of `TERM` for that terminal.
    pub term: Option<String>,
    /// A random number, which a client keeps when it attaches to a terminal again. It then gets only
    /// the output that it has missed, and does not replace a client that came after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<u32>,
}

/// The size of a terminal, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// One line that the server sends in a session. If the lines end with no `exit`, the attempt has
/// ended or the connection was lost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionOutput {
    Stdout(Data),
    Stderr(Data),
    /// The last line: the exit status as a shell would report it.
    Exit(u8),
    /// The only line for a `client` whose terminal another has attached to since.
    Replaced {},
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
