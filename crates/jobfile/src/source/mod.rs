//! From paths and bytes to text.

mod paths;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use encoding_rs::{DecoderResult, UTF_8};

pub use self::paths::read_all;
use crate::{
    Rejection, limits,
    rejection::{Faults, Quotable},
};

const BYTE_ORDER_MARK: char = '\u{feff}';
const DOS_END_OF_FILE: char = '\u{1a}';

/// The text of one file, decoded and within the limit on size.
pub struct Source {
    /// The text, whose lines end in `\n` and which has no byte-order mark.
    pub(crate) text: String,
    /// What messages call the file.
    pub(crate) file: String,
    /// Whether the file was found in a folder, and so may be meant for some other program.
    pub(crate) is_found: bool,
    /// The bytes of a batch script, which has no `text`. This crate only tells one from a job file.
    script: Option<Vec<u8>>,
}

impl Source {
    /// Reads a file. The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Rejection> {
        Self::decode(&read(path)?, &label(path))
    }

    /// Like [`Self::read`], but the file may be a batch script.
    fn read_job_or_script(path: &Path) -> Result<Self, Rejection> {
        let (bytes, file) = (read(path)?, label(path));
        if paths::has_known_extension(path) || !is_batch_script(&bytes) {
            return Self::decode(&bytes, &file);
        }
        Ok(Self { text: String::new(), file, is_found: false, script: Some(bytes) })
    }

    /// What messages call the file.
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The file's bytes, if it is a batch script and no job file.
    pub fn script(&self) -> Option<&[u8]> {
        self.script.as_deref()
    }

    pub fn decode(bytes: &[u8], file: &str) -> Result<Self, Rejection> {
        Ok(Self {
            text: decode(bytes, file)?,
            file: file.to_owned(),
            is_found: false,
            script: None,
        })
    }

    /// Whether the file may hold a Kubernetes manifest, or a job that was converted from one.
    pub fn may_hold_manifests(&self) -> bool {
        self.text.contains("apiVersion")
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

/// A job file may name Ganger as its interpreter, so that it can be executed.
fn is_batch_script(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|byte| *byte == b'\n');
    match bytes.strip_prefix(b"#!").and_then(|_| lines.next()) {
        Some(first) => !first.windows(b"ganger ".len()).any(|word| word == b"ganger "),
        None => lines.any(|line| line.starts_with(b"#SBATCH")),
    }
}

/// What to call the file in messages.
fn label(path: &Path) -> String {
    if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Reads at most one byte past the limit, so that an endless stream is refused too.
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
    let (text, is_whole) = valid_prefix(bytes);
    let text = tidy(&text);
    // Both messages name UTF-16 without a byte-order mark, which arrives as one or the other.
    let (at, message) = match text.find('\0') {
        Some(at) => (
            at,
            "a NUL character has no place in text, and UTF-16 needs a byte-order mark; save the \
             file as UTF-8",
        ),
        None if is_whole => return Ok(text),
        None => (
            text.len(),
            "this is neither UTF-8 nor UTF-16 with a byte-order mark; save the file as UTF-8",
        ),
    };
    let mut faults = Faults::default();
    faults.add(at, &[], message);
    // The last character stands for the bad bytes, which may be all that their line has.
    let text = format!("{text}{}", char::REPLACEMENT_CHARACTER);
    Err(faults.into_rejection(file, &text, &Quotable::default()))
}

/// The text up to the first invalid bytes, and whether that is all of it. The encoding is UTF-8,
/// unless a byte-order mark says that it is UTF-16.
fn valid_prefix(bytes: &[u8]) -> (String, bool) {
    let mut decoder = UTF_8.new_decoder();
    let capacity = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
    let mut text = String::with_capacity(capacity.expect("a file's size is limited"));
    let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, true);
    (text, result == DecoderResult::InputEmpty)
}

fn tidy(text: &str) -> String {
    let text = text.trim_start_matches(BYTE_ORDER_MARK).trim_end_matches(DOS_END_OF_FILE);
    text.replace("\r\n", "\n").replace('\r', "\n")
}
