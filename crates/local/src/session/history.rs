//! The latest output of a terminal, for a client that was not there.

use std::collections::VecDeque;

const CAPACITY: usize = 256 << 10;
const ESCAPE: u8 = 0x1b;
const BELL: u8 = 7;

/// The last [`CAPACITY`] bytes that a terminal has shown, and how many of them reached no client.
#[derive(Default)]
pub struct History {
    bytes: VecDeque<u8>,
    unseen: usize,
}

impl History {
    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.bytes.drain(..self.bytes.len().saturating_sub(CAPACITY));
        self.unseen = (self.unseen + bytes.len()).min(self.bytes.len());
    }

    pub fn mark_seen(&mut self) {
        self.unseen = 0;
    }

    pub fn all(&mut self) -> Vec<u8> {
        self.last(self.bytes.len())
    }

    pub fn unseen(&mut self) -> Vec<u8> {
        self.last(self.unseen)
    }

    fn last(&mut self, length: usize) -> Vec<u8> {
        let all = self.bytes.make_contiguous();
        let mut bytes = &all[all.len() - length..];
        // The oldest line has lost its start, perhaps within an escape sequence.
        if length == CAPACITY
            && let Some(end) = bytes.iter().position(|byte| *byte == b'\n')
        {
            bytes = &bytes[end + 1..];
        }
        without_queries(bytes)
    }
}

/// Leaves out the escape sequences that ask a terminal something. Long after, its answer would
/// reach whatever runs by then as if it had been typed.
fn without_queries(mut bytes: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(bytes.len());
    while let Some(start) = bytes.iter().position(|byte| *byte == ESCAPE) {
        kept.extend_from_slice(&bytes[..start]);
        let (sequence, rest) = bytes[start..].split_at(sequence_length(&bytes[start..]));
        if !is_query(&sequence[1..]) {
            kept.extend_from_slice(sequence);
        }
        bytes = rest;
    }
    kept.extend_from_slice(bytes);
    kept
}

/// The length of the sequence with which `bytes` begin. A string's terminator `ESC \` counts as a
/// sequence of its own, and does nothing alone.
fn sequence_length(bytes: &[u8]) -> usize {
    let end = |is_end: fn(u8) -> bool| (2..bytes.len()).find(|at| is_end(bytes[*at]));
    match bytes.get(1) {
        Some(b'[') => end(|byte| byte >= b'@').map_or(bytes.len(), |last| last + 1),
        Some(b']' | b'P') => match end(|byte| byte == BELL || byte == ESCAPE) {
            Some(at) if bytes[at] == BELL => at + 1,
            next => next.unwrap_or(bytes.len()),
        },
        _ => 1,
    }
}

/// `sequence` is what follows the escape.
fn is_query(sequence: &[u8]) -> bool {
    matches!(
        sequence,
        // Status and cursor, device attributes, the window, modes, the version, keyboard flags.
        [b'[', .., b'n' | b'c' | b't'] | [b'[', .., b'$', b'p'] | [b'[', b'>', .., b'q'] | b"[?u"
        // Colours and the clipboard, settings and capabilities.
        | [b']', .., b';', b'?'] | [b']', .., b';', b'?', BELL] | [b'P', b'$' | b'+', b'q', ..]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_draws_is_kept_and_what_asks_is_not() {
        let mut history = History::default();
        history
            .add(b"\x1b[31ma\x1b[6n\x1b[>cb\x1b]11;?\x07\x1b]0;title\x07\x1b[?12$pc\x1b[2 q\x1b[");
        assert_eq!(history.all(), b"\x1b[31mab\x1b]0;title\x07c\x1b[2 q\x1b[");
    }

    #[test]
    fn it_is_bounded_and_begins_with_a_whole_line() {
        let mut history = History::default();
        history.add(&b"123456\n".repeat(CAPACITY));
        history.mark_seen();
        history.add(b"new");
        assert_eq!(history.unseen(), b"new");
        let all = history.all();
        assert!(all.len() <= CAPACITY && all.starts_with(b"123456\n") && all.ends_with(b"\nnew"));
    }
}
