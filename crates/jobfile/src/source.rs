//! From a path to text, however an editor saved it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use crate::{Rejection, limits, rejection::Faults};

const BYTE_ORDER_MARK: char = '\u{feff}';
const DOS_END_OF_FILE: char = '\u{1a}';

pub struct Source {
    /// Its lines end in `\n`, and it has no byte-order mark.
    pub(crate) text: String,
    pub(crate) file: String,
    /// It was found in a folder, so it may be meant for some other program.
    pub(crate) is_found: bool,
}

impl Source {
    /// The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Rejection> {
        Self::decode(&read(path)?, &label(path))
    }

    pub fn decode(bytes: &[u8], file: &str) -> Result<Self, Rejection> {
        Ok(Self { text: decode(bytes, file)?, file: file.to_owned(), is_found: false })
    }
}

/// The lines of a file that are not blank, at least one, without the white space around them. The
/// path `-` is standard input.
pub fn lines(path: &Path) -> Result<Vec<String>, Rejection> {
    let Source { text, file, .. } = Source::read(path)?;
    // Files that were joined keep a byte-order mark at each seam.
    let is_padding = |c: char| c.is_whitespace() || c == BYTE_ORDER_MARK;
    let trimmed = text.lines().map(|line| line.trim_matches(is_padding));
    let lines: Vec<_> = trimmed.filter(|line| !line.is_empty()).map(str::to_owned).collect();
    if lines.is_empty() {
        return Err(Rejection::of_file(&file, "the file is empty, or has only blank lines"));
    }
    Ok(lines)
}

/// What to call the file in messages.
pub(crate) fn label(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Stops one byte past the limit, so that an endless stream is refused too.
fn read(path: &Path) -> Result<Vec<u8>, Rejection> {
    let most = limits::BYTES as u64 + 1;
    let mut bytes = Vec::new();
    let outcome = if is_stdin(path) {
        io::stdin().take(most).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes))
    };
    match outcome {
        Ok(_) => Ok(bytes),
        Err(error) => Err(Rejection::of_file(&label(path), &format!("cannot be read: {error}"))),
    }
}

fn decode(bytes: &[u8], file: &str) -> Result<String, Rejection> {
    if bytes.len() > limits::BYTES {
        let message = format!("the file is larger than the limit of {} MiB", limits::BYTES >> 20);
        return Err(Rejection::of_file(file, &message));
    }
    let (text, complete) = match utf16_order(bytes) {
        Some(order) => utf16_prefix(bytes, order),
        None => utf8_prefix(bytes),
    };
    let mut text = tidy(&text);
    let (at, message) = match text.find('\0') {
        Some(at) => (at, "a NUL character has no place in text; save the file as UTF-8"),
        None if complete => return Ok(text),
        None => {
            let at = text.len();
            text.push(char::REPLACEMENT_CHARACTER);
            (at, "this is neither UTF-8 nor UTF-16; save the file as UTF-8")
        }
    };
    let mut faults = Faults::default();
    faults.add(at, &[], message);
    Err(faults.into_rejection(file, &text))
}

fn tidy(text: &str) -> String {
    let text = text.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(DOS_END_OF_FILE);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

type ByteOrder = fn([u8; 2]) -> u16;

/// Without a mark, UTF-16 shows in its line ends, or in being mostly ASCII.
fn utf16_order(bytes: &[u8]) -> Option<ByteOrder> {
    let (pairs, _) = bytes.as_chunks();
    let sample = &pairs[..pairs.len().min(2048)];
    let evidence = |order: &ByteOrder| {
        let units = || sample.iter().copied().map(order);
        let marked = units().next() == Some(BYTE_ORDER_MARK as u16);
        let mostly_ascii =
            2 * units().filter(|unit| (1..128).contains(unit)).count() > sample.len();
        (marked, mostly_ascii, units().any(|unit| unit == u16::from(b'\n')))
    };
    let orders: [ByteOrder; 2] = [u16::from_be_bytes, u16::from_le_bytes];
    orders.into_iter().max_by_key(evidence).filter(|order| evidence(order) != (false, false, false))
}

/// The text up to the first invalid bytes, and whether that is all of it.
fn utf8_prefix(bytes: &[u8]) -> (String, bool) {
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    (valid.to_owned(), valid.len() == bytes.len())
}

fn utf16_prefix(bytes: &[u8], order: ByteOrder) -> (String, bool) {
    let (pairs, _) = bytes.as_chunks();
    let text: String =
        char::decode_utf16(pairs.iter().copied().map(order)).map_while(Result::ok).collect();
    let complete = 2 * text.encode_utf16().count() == bytes.len();
    (text, complete)
}
