//! From a sheet's text to its rows of cells.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};

use super::Flaw;
use crate::limits;

/// A last row that no sheet has, since its text has no NUL. The `csv` crate takes a quote that is
/// left open to reach to the end of the input, which shows in this row's being swallowed.
const END: &str = "\n\0";

/// A row that has something in it.
#[derive(Debug, Clone)]
pub(super) struct Row {
    /// The line on which it begins, from 1.
    pub line: usize,
    pub follows_empty_row: bool,
    /// The cells, without the white space around them.
    pub cells: Vec<String>,
}

impl Row {
    /// The positions of the cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|column| !self.cells[*column].is_empty())
    }
}

/// The rows that are not empty, in a text that begins on `first_line` of its file.
pub(super) fn read(
    text: &str,
    first_line: usize,
    separator: u8,
) -> impl Iterator<Item = Result<Row, Flaw>> {
    let input = text.as_bytes().chain(END.as_bytes());
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true);
    let mut reader = builder.from_reader(input);
    let mut record = StringRecord::new();
    std::iter::from_fn(move || {
        let mut follows_empty_row = false;
        while reader.read_record(&mut record).expect("text in memory can be read") {
            // A record's position is before the blank lines that the reader has passed over.
            let position = record.position().expect("a record that was read");
            let rest = text.get(position.byte() as usize..).unwrap_or_default();
            let blank_lines = rest.len() - rest.trim_start_matches('\n').len();
            let line = first_line - 1 + position.line() as usize + blank_lines;
            follows_empty_row |= blank_lines > 0;
            if record.as_slice() == "\0" {
                break;
            }
            let length = (reader.position().byte() - position.byte()) as usize;
            let written = rest.get(..length).unwrap_or(rest);
            if record.as_slice().ends_with('\0') || has_swallowed_a_row(&record, written) {
                return Some(Err(Flaw::at(line, "a quote that opens in this row is never closed")));
            }
            if record.len() > limits::COLUMNS {
                let message = format!("this row is over the limit of {} cells", limits::COLUMNS);
                return Some(Err(Flaw::at(line, message)));
            }
            let row = Row { line, follows_empty_row, cells: record.iter().map(tidy).collect() };
            if row.filled().next().is_some() {
                return Some(Ok(row));
            }
            follows_empty_row = true;
        }
        None
    })
}

/// Whether a cell spans lines without being one quoted text. A quote that is left open takes in all
/// up to the next quote, wherever that is.
fn has_swallowed_a_row(record: &StringRecord, written: &str) -> bool {
    let is_quoted = |cell: &str| written.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
    record.iter().any(|cell| cell.contains('\n') && !is_quoted(cell))
}

/// A cell without the white space around it. One that was typed as `a, "b"` still has its quotes,
/// since these count only right after a separator.
fn tidy(cell: &str) -> String {
    // Files that were joined keep a byte-order mark at each seam.
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    let trimmed = cell.trim_matches(is_padding);
    let within_quotes = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    match within_quotes {
        Some(text) if cell.starts_with(is_padding) => text.trim().replace("\"\"", "\""),
        _ => trimmed.to_owned(),
    }
}
