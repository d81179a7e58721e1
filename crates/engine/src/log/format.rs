//! A frame on disk: a header of eight little-endian words, the payload, and a trailer.
//!
//! The header's words are the magic, the payload's length, task, index, attempt number, stream,
//! the payload's CRC-32, and a CRC-32 of those seven. The trailer repeats the last word, which
//! lets a reader see that a frame is whole without reading its payload.

use ganger_spec::TaskIx;
use serde::{Deserialize, Serialize};

use super::Stream;

/// The magic is not valid UTF-8, so text never holds it. The last byte is the format's version.
pub const MAGIC: [u8; 4] = *b"\xf5GL\x01";
pub const HEADER: usize = 32;
pub const TRAILER: usize = 4;
pub const MAX_PAYLOAD: usize = 64 << 10;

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
    pub length: usize,
    pub payload_crc: u32,
    pub trailer: [u8; TRAILER],
}

impl Header {
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let words: [[u8; 4]; 8] = bytes.as_chunks().0.try_into().ok()?;
        let [_, length, task, index, attempt, stream, payload_crc, crc] =
            words.map(u32::from_le_bytes);
        let sound = words[0] == MAGIC
            && length as usize <= MAX_PAYLOAD
            && crc == crc32fast::hash(&bytes[..HEADER - TRAILER]);
        sound.then(|| Self {
            source: Source { task: TaskIx(task), index, attempt },
            stream: if stream == Stream::Stdout as u32 { Stream::Stdout } else { Stream::Stderr },
            length: length as usize,
            payload_crc,
            trailer: words[7],
        })
    }
}

pub fn encode(source: Source, stream: Stream, payload: &[u8]) -> Vec<u8> {
    let Source { task, index, attempt } = source;
    let words =
        [payload.len() as u32, task.0, index, attempt, stream as u32, crc32fast::hash(payload)];
    let mut frame = Vec::with_capacity(HEADER + payload.len() + TRAILER);
    frame.extend(MAGIC);
    frame.extend(words.into_iter().flat_map(u32::to_le_bytes));
    let crc = crc32fast::hash(&frame).to_le_bytes();
    frame.extend(crc);
    frame.extend_from_slice(payload);
    frame.extend(crc);
    frame
}
