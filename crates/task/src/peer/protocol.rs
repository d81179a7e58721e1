//! What members say to one another. A request and its answer are a line of JSON each, and data
//! follows the line that gives its size.

use std::{
    io::{self, BufRead, ErrorKind, Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    error::{Error, Result},
    state::State,
};

const LONGEST_LINE: u64 = 16 << 10;
pub const LONGEST_NAME: usize = 1024;
/// The time for each read and each write.
const IO_TIMEOUT: Duration = Duration::from_secs(3);
pub const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// One attempt as a member: its id, and the term in which it has that id. It is sent as a pair.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u32, u64)", into = "(u32, u64)")]
pub(super) struct Holder {
    pub id: u32,
    pub term: u64,
}

impl Holder {
    /// Fails if the id has passed to a later holder.
    pub fn check_is_current(self, state: &State) -> Result<()> {
        if state.member(self.id)?.term > self.term { Err(Error::Replaced) } else { Ok(()) }
    }
}

impl From<(u32, u64)> for Holder {
    fn from((id, term): (u32, u64)) -> Self {
        Self { id, term }
    }
}

impl From<Holder> for (u32, u64) {
    fn from(holder: Holder) -> Self {
        (holder.id, holder.term)
    }
}

/// Asks for published data, or hands some over.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// The team's secret.
    pub key: String,
    pub from: Holder,
    pub to: Holder,
    pub epoch: u64,
    pub name: String,
    /// Set when another process of the same member hands over data to publish.
    pub size: Option<u64>,
}

/// The reply to a [`Request`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Data {
        size: u64,
    },
    NotYet,
    EpochOver,
    /// The sender's id has passed to a later holder.
    Replaced,
    /// The request was meant for somebody else.
    Stranger,
}

pub fn configure(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(IO_TIMEOUT))?;
    stream.set_write_timeout(Some(IO_TIMEOUT))
}

pub fn send(mut stream: &TcpStream, head: &impl Serialize, data: &[u8]) -> io::Result<()> {
    stream.write_all((serde_json::to_string(head)? + "\n").as_bytes())?;
    stream.write_all(data)
}

pub fn read_line<T: DeserializeOwned>(reader: impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    reader.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

pub fn read_data(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::new();
    let is_whole = reader.take(size).read_to_end(&mut data)? as u64 == size;
    if is_whole { Ok(data) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_reads_as_members_of_earlier_releases_write_it() {
        let line = r#"{"key":"k","from":[1,2],"to":[3,4],"epoch":5,"name":"n","size":null}"#;
        let request: Request = read_line(line.as_bytes()).unwrap();
        assert!(request.from == Holder { id: 1, term: 2 });
        assert_eq!(serde_json::to_string(&request).unwrap(), line);
    }
}
