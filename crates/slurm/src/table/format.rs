//! The `--format` and `--Format` of `squeue` and `sinfo`.

use std::iter;

use crate::{
    error::{Error, Result},
    print::harmless,
    values::number,
};

/// What `--Format` gives a field that states no width.
const DEFAULT_WIDTH: usize = 20;
const WIDEST: usize = 4096;

/// Something that can be printed of a row.
pub struct Field<R> {
    /// Its letter in `--format`, if it has one, and its names in `--Format`, with spaces between.
    pub names: &'static str,
    pub heading: &'static str,
    pub value: fn(&R) -> String,
    /// Whether a value that is too wide is cut short.
    is_cut: bool,
}

impl<R> Field<R> {
    pub const fn new(names: &'static str, heading: &'static str, value: fn(&R) -> String) -> Self {
        Self { names, heading, value, is_cut: true }
    }

    /// A length of time would read as another if it were cut.
    pub const fn never_cut(self) -> Self {
        Self { is_cut: false, ..self }
    }

    pub fn find(fields: &'static [Self], name: &str) -> Result<&'static Self> {
        let is_meant =
            |own: &str| if own.len() == 1 { own == name } else { own.eq_ignore_ascii_case(name) };
        let field = fields.iter().find(|field| field.names.split(' ').any(is_meant));
        field.ok_or_else(|| Error::failed(format!("Invalid format specification: {name}")))
    }
}

struct Piece<R: 'static> {
    field: &'static Field<R>,
    /// Zero for as wide as the value is.
    width: usize,
    aligns_right: bool,
    suffix: String,
}

pub struct Format<R: 'static> {
    prefix: String,
    pieces: Vec<Piece<R>>,
}

impl<R> Format<R> {
    /// Reads the likes of `%.18i %9P|%T`.
    pub fn of_letters(text: &str, fields: &'static [Field<R>]) -> Result<Self> {
        let mut parts = text.split('%');
        let prefix = parts.next().unwrap_or_default().into();
        let mut pieces = Vec::new();
        for part in parts.filter(|part| !part.is_empty()) {
            let (width, aligns_right, rest) = read_width(part);
            let (letter, suffix) = rest.split_at(rest.ceil_char_boundary(1));
            pieces.push(Piece {
                field: Field::find(fields, letter)?,
                width,
                aligns_right,
                suffix: suffix.into(),
            });
        }
        Ok(Self { prefix, pieces })
    }

    /// Reads the likes of `JobID:.18,Partition,State:|`.
    pub fn of_names(text: &str, fields: &'static [Field<R>]) -> Result<Self> {
        let mut pieces = Vec::new();
        for item in text.split(',').filter(|item| !item.is_empty()) {
            let (name, (width, aligns_right, suffix)) = match item.split_once(':') {
                Some((name, rest)) => (name, read_width(rest)),
                None => (item, (DEFAULT_WIDTH, false, "")),
            };
            pieces.push(Piece {
                field: Field::find(fields, name)?,
                width,
                aligns_right,
                suffix: suffix.into(),
            });
        }
        Ok(Self { prefix: String::new(), pieces })
    }

    pub fn has(&self, heading: &str) -> bool {
        self.pieces.iter().any(|piece| piece.field.heading == heading)
    }

    pub fn heading(&self) -> String {
        let mut line = String::new();
        self.add(&mut line, |field| (field.heading.into(), true));
        line
    }

    pub fn add_line(&self, row: &R, lines: &mut String) {
        self.add(lines, |field| (harmless((field.value)(row)), field.is_cut));
    }

    /// `text_of` also says whether the text may be cut.
    fn add(&self, line: &mut String, text_of: impl Fn(&Field<R>) -> (String, bool)) {
        line.push_str(&self.prefix);
        for Piece { field, width, aligns_right, suffix } in &self.pieces {
            let (text, is_cut) = text_of(field);
            let is_cut = is_cut && *width > 0;
            let end =
                text.char_indices().nth(*width).filter(|_| is_cut).map_or(text.len(), |(at, _)| at);
            let padding = width.saturating_sub(text.chars().count());
            let (before, after) = if *aligns_right { (padding, 0) } else { (0, padding) };
            line.extend(iter::repeat_n(' ', before));
            line.push_str(&text[..end]);
            line.extend(iter::repeat_n(' ', after));
            line.push_str(suffix);
        }
        line.push('\n');
    }
}

/// Reads `[.][WIDTH]`, in which the dot aligns right, and returns what follows too.
fn read_width(text: &str) -> (usize, bool, &str) {
    let digits = text.strip_prefix(['.', '-']).unwrap_or(text);
    let rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
    let width = number(&digits[..digits.len() - rest.len()]).unwrap_or(0);
    (WIDEST.min(width), text.starts_with('.'), rest)
}
