//! The `--format` of `sacct`.

use crate::{
    error::{Error, Result},
    print::harmless,
    values::items,
};

const WIDEST: i32 = 4096;

pub struct Column<R> {
    pub heading: &'static str,
    /// A negative width aligns left.
    pub width: i32,
    pub value: fn(&R) -> String,
}

impl<R> Column<R> {
    pub const fn new(heading: &'static str, width: i32, value: fn(&R) -> String) -> Self {
        Self { heading, width, value }
    }
}

pub enum Layout {
    Aligned,
    /// Values are whole, with a delimiter between them, and maybe after the last.
    Parsable {
        delimiter: String,
        ends_lines: bool,
    },
}

pub struct Report<R: 'static> {
    columns: Vec<(&'static Column<R>, i32)>,
    layout: Layout,
}

impl<R> Report<R> {
    /// Reads the likes of `JobID,state%-20`. A name may be cut short, and then means the first
    /// column that begins with it.
    pub fn parse(text: &str, known: &'static [Column<R>], layout: Layout) -> Result<Self> {
        let mut columns = Vec::new();
        for item in items(text).flat_map(str::split_whitespace) {
            let (name, width) = item.split_once('%').unwrap_or((item, ""));
            let wanted = name.to_ascii_lowercase();
            let begins =
                |column: &&Column<R>| column.heading.to_ascii_lowercase().starts_with(&wanted);
            let column = (known.iter().find(|column| column.heading.eq_ignore_ascii_case(name)))
                .or_else(|| known.iter().find(begins))
                .ok_or_else(|| Error::failed(format!("Invalid field requested: \"{name}\"")))?;
            let width = width.parse().ok().filter(|width| *width != 0).unwrap_or(column.width);
            columns.push((column, width.clamp(-WIDEST, WIDEST)));
        }
        Ok(Self { columns, layout })
    }

    pub fn heading(&self) -> String {
        let headings = self.line_of(|column, width| match self.layout {
            Layout::Aligned => column.heading.chars().take(width).collect(),
            Layout::Parsable { .. } => column.heading.into(),
        });
        match self.layout {
            Layout::Aligned => headings + &self.line_of(|_, width| "-".repeat(width)),
            Layout::Parsable { .. } => headings,
        }
    }

    pub fn line(&self, row: &R) -> String {
        self.line_of(|column, _| harmless((column.value)(row)))
    }

    fn line_of(&self, text_of: impl Fn(&Column<R>, usize) -> String) -> String {
        let texts = self
            .columns
            .iter()
            .map(|(column, width)| (text_of(column, width.unsigned_abs() as usize), *width));
        match &self.layout {
            Layout::Aligned => {
                texts.map(|(text, width)| fitted(&text, width) + " ").collect::<String>() + "\n"
            }
            Layout::Parsable { delimiter, ends_lines } => {
                let line = texts.map(|(text, _)| text).collect::<Vec<_>>().join(delimiter);
                format!("{line}{}\n", if *ends_lines { delimiter } else { "" })
            }
        }
    }
}

/// A text that is too long ends in `+`.
fn fitted(text: &str, signed_width: i32) -> String {
    let width = signed_width.unsigned_abs() as usize;
    if text.chars().count() > width {
        text.chars().take(width - 1).chain(['+']).collect()
    } else if signed_width < 0 {
        format!("{text:<width$}")
    } else {
        format!("{text:>width$}")
    }
}
