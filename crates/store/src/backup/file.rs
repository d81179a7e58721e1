//! The backup file. Numbers are big-endian.
//!
//! ```text
//! header   MAGIC, version: u32, the store's format: u32, watermark: u64, checksum
//! record   'R', key length: u32, value length: u32, key, value, checksum
//! end      'E', number of records: u64, checksum
//! ```
//!
//! Each checksum is the CRC-32 of all before it but checksums, so a part that has moved or gone
//! is noticed too.

use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

use crc32fast::Hasher;

use super::error::BackupError;
use crate::{Entry, MAX_KEY_BYTES, MAX_VALUE_BYTES, interface::FORMAT};

const MAGIC: &[u8] = b"ganger backup\n";
/// Every version must keep the header as it is, so that older programs can tell what they have.
const VERSION: u32 = 1;
const RECORD: u8 = b'R';
const END: u8 = b'E';

/// Writes a backup file.
pub struct Encoder<W: Write> {
    out: BufWriter<W>,
    hasher: Hasher,
    records: u64,
}

impl<W: Write> Encoder<W> {
    pub fn start(out: W, format: u32, watermark: u64) -> io::Result<Self> {
        let mut encoder = Self { out: BufWriter::new(out), hasher: Hasher::new(), records: 0 };

        encoder.part(&[
            MAGIC,
            &VERSION.to_be_bytes(),
            &format.to_be_bytes(),
            &watermark.to_be_bytes(),
        ])?;
        Ok(encoder)
    }

    pub fn record(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
        self.records += 1;
        self.part(&[&[RECORD], &length(key), &length(value), key, value])
    }

    pub fn finish(mut self) -> io::Result<u64> {
        self.part(&[&[END], &self.records.to_be_bytes()])?;
        self.out.flush()?;
        Ok(self.records)
    }

    fn part(&mut self, fields: &[&[u8]]) -> io::Result<()> {
        for field in fields {
            self.hasher.update(field);
            self.out.write_all(field)?;
        }
        self.out.write_all(&self.hasher.clone().finalize().to_be_bytes())
    }
}

/// Reads a backup file, and checks each part as it goes.
pub struct Decoder<R> {
    input: BufReader<R>,
    hasher: Hasher,
    position: u64,
    /// Where the part that is being read starts.
    part: u64,
    pub watermark: u64,
    /// How many records have been read.
    pub records: u64,
}

impl<R: Read> Decoder<R> {
    pub fn start(input: R) -> Result<Self, BackupError> {
        let mut decoder = Self {
            input: BufReader::new(input),
            hasher: Hasher::new(),
            position: 0,
            part: 0,
            watermark: 0,
            records: 0,
        };
        for expected in MAGIC {
            if decoder.array()? != [*expected] {
                return Err(BackupError::NotABackup);
            }
        }
        let version = u32::from_be_bytes(decoder.array()?);
        let format = u32::from_be_bytes(decoder.array()?);
        decoder.watermark = u64::from_be_bytes(decoder.array()?);
        decoder.end_part("the header fails its checksum")?;
        if version > VERSION || format > FORMAT {
            return Err(BackupError::Newer);
        }
        Ok(decoder)
    }

    /// The next record, or `None` once the file has ended as it should.
    pub fn record(&mut self) -> Result<Option<Entry>, BackupError> {
        match self.array()? {
            [RECORD] => {
                let mut key = vec![0; self.length(MAX_KEY_BYTES)?];
                let mut value = vec![0; self.length(MAX_VALUE_BYTES)?];
                self.fill(&mut key)?;
                self.fill(&mut value)?;
                self.end_part("a record fails its checksum")?;
                self.records += 1;
                Ok(Some((key, value)))
            }
            [END] => {
                if u64::from_be_bytes(self.array()?) != self.records {
                    return Err(self.damaged("the number of records is wrong"));
                }
                self.end_part("the end marker fails its checksum")?;
                if !self.input.fill_buf()?.is_empty() {
                    return Err(self.damaged("something follows the end marker"));
                }
                Ok(None)
            }
            _ => Err(self.damaged("neither a record nor the end marker starts here")),
        }
    }

    fn length(&mut self, most: usize) -> Result<usize, BackupError> {
        let length = u32::from_be_bytes(self.array()?) as usize;
        if length > most { Err(self.damaged("a record is too long")) } else { Ok(length) }
    }

    fn end_part(&mut self, complaint: &'static str) -> Result<(), BackupError> {
        let before = self.hasher.clone();
        if u32::from_be_bytes(self.array()?) != before.clone().finalize() {
            return Err(self.damaged(complaint));
        }
        self.hasher = before;
        self.part = self.position;
        Ok(())
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], BackupError> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn fill(&mut self, mut buffer: &mut [u8]) -> Result<(), BackupError> {
        while !buffer.is_empty() {
            match self.input.read(buffer) {
                Ok(0) => return Err(BackupError::Truncated { at: self.position }),
                Ok(count) => {
                    self.hasher.update(&buffer[..count]);
                    self.position += count as u64;
                    buffer = &mut buffer[count..];
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn damaged(&self, what: &'static str) -> BackupError {
        BackupError::Damaged { at: self.part, what }
    }
}
