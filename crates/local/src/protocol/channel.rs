//! Framed postcard messages over a Unix socket.

use std::{
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
};

use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags},
    io::Errno,
};
use serde::{Serialize, de::DeserializeOwned};

use super::VERSION;

/// A peer that sends more than this without completing a message is dropped.
const MAX_UNREAD_BYTES: usize = 4 * ganger_spec::limits::FILE_BYTES;
/// What a buffer keeps between messages. A template can be large, and the server has a channel for
/// each keeper.
const KEPT_BUFFER: usize = 16 << 10;

/// A connection that never blocks. A frame is the version, a length and a postcard message.
pub struct Channel {
    socket: UnixStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
}

/// What one call of [`Channel::receive`] found.
pub struct Received<T> {
    pub messages: Vec<T>,
    /// Whether more may follow. A peer that sends something unreadable counts as gone.
    pub is_open: bool,
}

impl Channel {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket, received: Vec::new(), unsent: Vec::new() })
    }

    /// Queues a message, which leaves with the next [`Self::flush`].
    pub fn send(&mut self, message: &impl Serialize) {
        let body = postcard::to_stdvec(message).expect("messages hold only plain data");
        self.unsent.extend(VERSION.to_le_bytes());
        self.unsent.extend((body.len() as u32).to_le_bytes());
        self.unsent.extend_from_slice(&body);
    }

    /// Writes as much as the socket takes. A lost peer shows in [`Self::receive`].
    pub fn flush(&mut self) {
        while self.has_unsent() {
            match self.socket.write(&self.unsent) {
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => self.unsent.clear(),
            }
        }
        self.unsent.shrink_to(KEPT_BUFFER);
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Wakes when there is something to receive, or room for what is unsent.
    pub fn interest(&self) -> PollFd<'_> {
        let writable = if self.has_unsent() { PollFlags::OUT } else { PollFlags::empty() };
        PollFd::new(self, PollFlags::IN | writable)
    }

    /// Takes the messages that have arrived.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Received<T> {
        let is_open = loop {
            self.received.reserve(4096);
            // Whoever is at the other end may be another account's process.
            if self.received.len() > MAX_UNREAD_BYTES {
                break false;
            }
            match rustix::io::read(&self.socket, spare_capacity(&mut self.received)) {
                Ok(1..) | Err(Errno::INTR) => {}
                outcome => break outcome == Err(Errno::AGAIN),
            }
        };
        let mut messages = Vec::new();
        let mut rest = self.received.as_slice();
        while let Some((version, after)) = rest.split_first_chunk()
            && let Some((length, after)) = after.split_first_chunk()
            && let Some((body, after)) = after.split_at_checked(u32::from_le_bytes(*length) as _)
        {
            match postcard::from_bytes(body) {
                Ok(message) if u32::from_le_bytes(*version) == VERSION => messages.push(message),
                _ => return Received { messages, is_open: false },
            }
            rest = after;
        }
        self.received.drain(..self.received.len() - rest.len());
        if self.received.is_empty() {
            self.received.shrink_to(KEPT_BUFFER);
        }
        Received { messages, is_open }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
