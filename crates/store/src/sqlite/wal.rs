//! Finds the intact part of a write-ahead log, as SQLite would, and says where it ends.
//! The format is described at <https://sqlite.org/fileformat2.html>.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, ErrorKind, Read},
};

use super::database::PAGE_BYTES;

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
const MAGIC_LITTLE_ENDIAN: [u8; 4] = [0x37, 0x7f, 0x06, 0x82];
const MAGIC_BIG_ENDIAN: [u8; 4] = [0x37, 0x7f, 0x06, 0x83];

/// The part of a log that comes before its first bad frame.
#[derive(Debug, Default)]
pub struct IntactLog {
    /// Where the newest committed copy of each page begins.
    pub pages: BTreeMap<u32, u64>,
    /// The offset of the first frame that is bad or missing; 0 if the header is.
    pub end: u64,
}

impl IntactLog {
    pub fn scan(file: &File) -> io::Result<Self> {
        let mut log = Self::default();
        match log.follow(BufReader::new(file)) {
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
            _ => Ok(log),
        }
    }

    fn follow(&mut self, mut input: impl Read) -> io::Result<()> {
        let mut header = [0; HEADER_BYTES];
        input.read_exact(&mut header)?;
        let word = match header.first_chunk() {
            Some(&MAGIC_LITTLE_ENDIAN) => u32::from_le_bytes,
            Some(&MAGIC_BIG_ENDIAN) => u32::from_be_bytes,
            _ => return Ok(()),
        };
        let mut checksum = Checksum { word, sums: [0; 2] };
        checksum.add(&header[..24]);
        if !checksum.matches(&header[24..]) {
            return Ok(());
        }
        self.end = HEADER_BYTES as u64;

        let salt = &header[16..24];
        let mut uncommitted = Vec::new();
        let mut frame = [0; FRAME_HEADER_BYTES + PAGE_BYTES];
        loop {
            input.read_exact(&mut frame)?;
            checksum.add(&frame[..8]);
            checksum.add(&frame[FRAME_HEADER_BYTES..]);
            if &frame[8..16] != salt || !checksum.matches(&frame[16..24]) {
                return Ok(());
            }
            let page = u32::from_be_bytes([frame[0], frame[1], frame[2], frame[3]]);
            uncommitted.push((page, self.end + FRAME_HEADER_BYTES as u64));
            let ends_commit = frame[4..8] != [0; 4];
            if ends_commit {
                self.pages.extend(uncommitted.drain(..));
            }
            self.end += frame.len() as u64;
        }
    }
}

/// The log's checksum, which runs on from the header through every frame.
struct Checksum {
    word: fn([u8; 4]) -> u32,
    sums: [u32; 2],
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let [first, second] = &mut self.sums;
        for &[a, b] in bytes.as_chunks().0.as_chunks().0 {
            *first = first.wrapping_add((self.word)(a)).wrapping_add(*second);
            *second = second.wrapping_add((self.word)(b)).wrapping_add(*first);
        }
    }

    fn matches(&self, stored: &[u8]) -> bool {
        self.sums.map(u32::to_be_bytes).as_flattened() == stored
    }
}
