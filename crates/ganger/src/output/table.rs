//! Aligned columns.

use std::fmt;

use console::measure_text_width;

use super::out::harmless;

/// A longer cell pushes the rest of its own row aside, rather than widen every row.
const WIDEST_COLUMN: usize = 48;

/// Rows of cells, which print in aligned columns. Every cell is made harmless.
#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Adds the heading, or any other row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| harmless(cell.as_ref())).collect());
    }

    /// Adds a row to a list of facts, if there is a value.
    pub fn fact(&mut self, label: &str, value: Option<impl AsRef<str>>) {
        if let Some(value) = value {
            self.row([label, value.as_ref()]);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = measure_text_width(cell).min(WIDEST_COLUMN).max(*width);
            }
        }
        for row in &self.rows {
            let mut line = String::new();
            for (width, cell) in widths.iter().zip(row) {
                line += cell;
                line += &" ".repeat(width.saturating_sub(measure_text_width(cell)) + 2);
            }
            writeln!(f, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_by_what_the_terminal_shows() {
        let mut table = Table::default();
        for row in [["A", "B"], ["学習", "x"], ["a\nb", ""]] {
            table.row(row);
        }
        assert_eq!(table.to_string(), "A     B\n学習  x\na\\nb\n");
    }
}
