//! What an engine and its keepers say to each other.
//!
//! The engine sends [`Order`]s. A keeper sends lists of [`Status`]: on a new connection first
//! one with all that it holds, and then what changes.

use std::{
    fmt,
    io::{self, Write},
    net::SocketAddr,
    num::ParseIntError,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    str::FromStr,
};

use ganger_engine::{AllocationId, AttemptId, Clock, Ending, Exit, Obstacle, Stop, Time};
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags},
    io::Errno,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::launch::{Launch, Template};

/// Of the messages and of the journal. Every later release must take over this one's keepers, so
/// all that an adopted keeper hears and says is frozen: see `frozen.rs`. It is given no `Template`
/// or `Start`, which may therefore change freely.
pub const VERSION: u32 = 5;
const MOST_UNREAD: usize = 4 * ganger_spec::limits::FILE_BYTES;
/// What a buffer keeps between messages. A template can be large, and the server has a channel for
/// each keeper.
const KEPT_BUFFER: usize = 16 << 10;

/// Random, so that it can also mark the keeper's processes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeeperId(pub u64);

impl fmt::Display for KeeperId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for KeeperId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Clock(Clock),
    /// Applies to the starts that follow.
    Template(Box<Template>),
    Start(Launch),
    Stop(AttemptId, Stop),
    Withdraw(AttemptId),
    Forget(AttemptId),
    /// Start a helper in the attempt, which knocks at this door.
    Visit(AttemptId, String),
    Retire,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    pub attempt: AttemptId,
    pub allocation: AllocationId,
    pub progress: Progress,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Progress {
    Queued,
    Running(Running),
    Ended(Ending),
    Withdrawn,
    /// It is next in its allocation, and none of its own processes has started yet.
    HeldUp(Obstacle),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub started: Time,
    pub ready: bool,
    pub log_from: u64,
    /// Where an instance of a service takes requests.
    pub address: Option<SocketAddr>,
    /// The processes that have outlasted SIGKILL.
    pub stuck: Option<String>,
}

impl Running {
    /// All that is known of an attempt at its start.
    pub fn since(started: Time) -> Self {
        Self { started, ready: false, log_from: 0, address: None, stuck: None }
    }
}

impl Progress {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Ended(_) | Self::Withdrawn)
    }

    pub fn is_unstarted(&self) -> bool {
        matches!(self, Self::Queued | Self::HeldUp(_))
    }

    /// Whether the starts behind this attempt in its allocation must be withdrawn.
    pub fn halts_allocation(&self) -> bool {
        match self {
            Self::Queued | Self::HeldUp(_) | Self::Running(_) => false,
            Self::Ended(ending) => ending.stopped || ending.exit != Exit::Code(0),
            Self::Withdrawn => true,
        }
    }
}

/// A connection that never blocks. A frame is the version, a length and a postcard message.
pub struct Channel {
    socket: UnixStream,
    received: Vec<u8>,
    unsent: Vec<u8>,
}

impl Channel {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket, received: Vec::new(), unsent: Vec::new() })
    }

    /// The message leaves with the next [`Self::flush`].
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

    /// The messages that have arrived, and whether more may follow.
    pub fn receive<T: DeserializeOwned>(&mut self) -> (Vec<T>, bool) {
        let open = loop {
            self.received.reserve(4096);
            // Whoever is at the other end may be another account's process.
            if self.received.len() > MOST_UNREAD {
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
                _ => return (messages, false),
            }
            rest = after;
        }
        self.received.drain(..self.received.len() - rest.len());
        if self.received.is_empty() {
            self.received.shrink_to(KEPT_BUFFER);
        }
        (messages, open)
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
