//! The Standard Workload Format: a job on each line, `;` before comments, and -1 for unknown.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    num::NonZeroU32,
    path::Path,
    time::Duration,
};

use flate2::bufread::MultiGzDecoder;
use ganger_core::Time;
use ganger_spec::Span;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BYTE_ORDER_MARK: char = '\u{feff}';
const LINE_BYTES: usize = 64 << 10;
const FIELDS: usize = 18;

/// A field's position from 1, and its name.
type Field = (usize, &'static str);
const SUBMITTED: Field = (2, "submit time");
const RUN_TIME: Field = (4, "run time");
const USED: Field = (5, "processors used");
const REQUESTED: Field = (8, "processors requested");
const LIMIT: Field = (9, "time limit");
const USER: Field = (12, "user");

/// The jobs that a workload trace lists.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Trace {
    /// The jobs, in order of submission.
    pub jobs: Vec<TracedJob>,
    /// How many more it lists without a submit time, a run time or a size.
    pub incomplete: usize,
}

/// One job of a trace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TracedJob {
    pub submitted: Time,
    /// How long it ran, which is at most `limit`.
    pub run_time: Span,
    pub cpus: NonZeroU32,
    pub limit: Option<Span>,
    pub user: Option<u64>,
}

/// Why a trace cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error("cannot read it: {0}")]
    Unreadable(#[from] io::Error),
    #[error("line {line}: {problem}")]
    Malformed { line: usize, problem: String },
    #[error("it lists no jobs")]
    Empty,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, TraceError> {
        Self::read(File::open(path)?)
    }

    /// Reads a trace, and tells gzip from plain text by the content.
    pub fn read(mut source: impl Read) -> Result<Self, TraceError> {
        let mut start = Vec::new();
        source.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
        let whole = BufReader::new(start.as_slice().chain(source));
        if start == GZIP_MAGIC {
            Self::parse(BufReader::new(MultiGzDecoder::new(whole)))
        } else {
            Self::parse(whole)
        }
    }

    fn parse(mut source: impl BufRead) -> Result<Self, TraceError> {
        let mut trace = Self::default();
        let mut bytes = Vec::new();
        for line in 1.. {
            let malformed = |problem| TraceError::Malformed { line, problem };
            bytes.clear();
            match source.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut bytes)? {
                0 => break,
                LINE_BYTES => return Err(malformed("it is too long for a trace".into())),
                _ => {}
            }
            // Comments in old traces are not always UTF-8.
            let text = String::from_utf8_lossy(&bytes);
            let data = text.trim_start_matches(BYTE_ORDER_MARK).split(';').take(1);
            let fields: Vec<_> = data.flat_map(str::split_whitespace).collect();
            if !fields.is_empty() {
                match Record(&fields).job().map_err(malformed)? {
                    Some(job) => trace.jobs.push(job),
                    None => trace.incomplete += 1,
                }
            }
        }
        trace.jobs.sort_by_key(|job| job.submitted);
        if trace == Self::default() { Err(TraceError::Empty) } else { Ok(trace) }
    }
}

/// The fields of one line.
struct Record<'a>(&'a [&'a str]);

impl Record<'_> {
    fn job(&self) -> Result<Option<TracedJob>, String> {
        if self.0.len() < FIELDS {
            let found = self.0.len();
            return Err(format!(
                "a job in the Standard Workload Format has {FIELDS} fields, and this has {found}"
            ));
        }
        let submitted = self.span(SUBMITTED)?;
        let run_time = self.span(RUN_TIME)?;
        let cpus = self.count(REQUESTED)?.or(self.count(USED)?);
        let limit = self.span(LIMIT)?.filter(|limit| *limit > Span::ZERO);
        let user = self.number(USER)?.map(|user| user as u64);
        let (Some(submitted), Some(run_time), Some(cpus)) = (submitted, run_time, cpus) else {
            return Ok(None);
        };
        Ok(Some(TracedJob {
            submitted: Time::default() + submitted,
            run_time: limit.map_or(run_time, |limit| limit.min(run_time)),
            cpus,
            limit,
            user,
        }))
    }

    /// A field's value; `None` if it is unknown.
    fn number(&self, field: Field) -> Result<Option<f64>, String> {
        let number = self.0[field.0 - 1].parse().ok().filter(|number: &f64| number.is_finite());
        let number = number.ok_or_else(|| self.refuse(field, "is not a number"))?;
        Ok((number >= 0.0).then_some(number))
    }

    fn count(&self, field: Field) -> Result<Option<NonZeroU32>, String> {
        Ok(self.number(field)?.and_then(|number| NonZeroU32::new(number.ceil() as u32)))
    }

    fn span(&self, field: Field) -> Result<Option<Span>, String> {
        match self.number(field)? {
            Some(seconds) if seconds > Span::MAX.as_secs_f64() => {
                Err(self.refuse(field, "is more than 100 years"))
            }
            seconds => Ok(seconds.map(|seconds| Duration::from_secs_f64(seconds).into())),
        }
    }

    fn refuse(&self, (position, name): Field, problem: &str) -> String {
        format!("field {position} ({name}) {problem}: `{:.40}`", self.0[position - 1])
    }
}
