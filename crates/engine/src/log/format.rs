//! A frame on disk: a header of eight little-endian words, a body, and a trailer.
//!
//! The header's words are the magic, the body's length, task, index, attempt number, flags,
//! the body's CRC-32, and a CRC-32 of those seven. The trailer repeats the last word, which
//! lets a reader see that a frame is whole without reading its body.
//!
//! The body is a date and then the payload. Keepers of release 0.1.0 write no date. They can share
//! a log with newer ones, and still trim it, because the date is not in the header.

use ganger_core::Date;
use ganger_spec::TaskIx;
use serde::{Deserialize, Serialize};

use super::Stream;

/// The magic is not valid UTF-8, so text never holds it. The last byte is the format's version.
pub const MAGIC: [u8; 4] = *b"\xf5GL\x01";
pub const HEADER: usize = 32;
pub const TRAILER: usize = 4;
pub const MAX_BODY: usize = 64 << 10;
const DATE: usize = 8;
pub const MAX_PAYLOAD: usize = MAX_BODY - DATE;

// The bits of the header's flags.
const IS_STDERR: u32 = 1;
const IS_DATED: u32 = 2;

/// The attempt that wrote a frame, by its task, its replica and its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub task: TaskIx,
    pub index: u32,
    pub attempt: u32,
}

/// The fixed-size start of a frame.
pub struct Header {
    pub source: Source,
    pub stream: Stream,
    is_dated: bool,
    /// The body's length.
    pub length: usize,
    body_crc: u32,
    pub trailer: [u8; TRAILER],
}

impl Header {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let words: [[u8; 4]; 8] = bytes.as_chunks().0.try_into().ok()?;
        let [_, length, task, index, attempt, flags, body_crc, crc] = words.map(u32::from_le_bytes);
        let sound = words[0] == MAGIC
            && length as usize <= MAX_BODY
            && crc == crc32fast::hash(&bytes[..HEADER - TRAILER]);
        sound.then(|| Self {
            source: Source { task: TaskIx(task), index, attempt },
            stream: if flags & IS_STDERR == 0 { Stream::Stdout } else { Stream::Stderr },
            is_dated: flags & IS_DATED != 0,
            length: length as usize,
            body_crc,
            trailer: words[7],
        })
    }

    /// The date and the payload of this frame's body, unless that is damaged.
    pub fn decode_body<'a>(&self, body: &'a [u8]) -> Option<(Option<Date>, &'a [u8])> {
        if crc32fast::hash(body) != self.body_crc {
            return None;
        }
        if !self.is_dated {
            return Some((None, body));
        }
        let (date, payload) = body.split_first_chunk::<DATE>()?;
        Some((Some(Date(u64::from_le_bytes(*date))), payload))
    }
}

pub fn encode(source: Source, stream: Stream, at: Date, payload: &[u8]) -> Vec<u8> {
    let Source { task, index, attempt } = source;
    let flags = match stream {
        Stream::Stdout => IS_DATED,
        Stream::Stderr => IS_DATED | IS_STDERR,
    };
    let date = at.0.to_le_bytes();
    let mut body_crc = crc32fast::Hasher::new();
    body_crc.update(&date);
    body_crc.update(payload);
    let length = DATE + payload.len();
    let words = [length as u32, task.0, index, attempt, flags, body_crc.finalize()];
    let mut frame = Vec::with_capacity(HEADER + length + TRAILER);
    frame.extend(MAGIC);
    frame.extend(words.into_iter().flat_map(u32::to_le_bytes));
    let crc = crc32fast::hash(&frame).to_le_bytes();
    frame.extend(crc);
    frame.extend(date);
    frame.extend_from_slice(payload);
    frame.extend(crc);
    frame
}
