//! Finds the table in a sheet: its separator, its headings, and the rows that belong under them.

use super::{
    Flaw, quoted,
    rows::{self, Row},
};

/// How many rows are looked at in order to choose the separator and the headings.
const SAMPLE_ROWS: usize = 100;

/// The table in a sheet. Each row has as many cells as the headings, and has nothing under a heading
/// that is empty.
pub(super) struct Table<'a> {
    pub separator: u8,
    pub has_title: bool,
    pub headings: Row,
    pub rows: Box<dyn Iterator<Item = Result<Row, Flaw>> + 'a>,
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str) -> Result<Self, Flaw> {
        let (declared, text, first_line) = match declared_separator(text) {
            Some((separator, rest)) => (Some(separator), rest, 2),
            None => (None, text, 1),
        };
        let separator = declared.map_or_else(|| choose_separator(text), Ok)?;
        let mut rows = rows::read(text, first_line, separator);
        let mut titles = rows.by_ref().take(SAMPLE_ROWS).collect::<Result<Vec<_>, _>>()?;
        if titles.is_empty() {
            return Err(Flaw::at(0, "the file is empty, or has only empty rows"));
        }
        let mut sample = titles.split_off(position_of_headings(&titles)).into_iter();
        let mut headings = sample.next().expect("the row of headings");
        headings.cells.truncate(headings.filled().last().unwrap_or(0) + 1);
        if !titles.is_empty() {
            check_is_title(&titles, &headings, sample.as_slice(), separator)?;
        } else if headings.filled().count() == 1 && sample.len() > 1 {
            check_is_no_title(&headings, sample.as_slice())?;
        }
        let above = headings.clone();
        let rows = sample
            .map(Ok)
            .chain(rows)
            .filter_map(move |row| row.and_then(|row| fit(row, &above, separator)).transpose());
        Ok(Self { separator, has_title: !titles.is_empty(), headings, rows: Box::new(rows) })
    }
}

/// The separator that a first line such as `sep=;` names, and the text after that line.
fn declared_separator(text: &str) -> Option<(u8, &str)> {
    let (first, rest) = text.split_once('\n')?;
    let (word, separator) = first.trim_matches('"').split_once('=')?;
    let [separator, padding @ ..] = separator.as_bytes() else { return None };
    let is_alone = padding.iter().all(|byte| byte == separator || *byte == b' ');
    (word.eq_ignore_ascii_case("sep") && separator.is_ascii() && is_alone)
        .then_some((*separator, rest))
}

/// The separator under which the most rows are as wide as the headings. In a tie a tab wins, as
/// cells seldom have one.
fn choose_separator(text: &str) -> Result<u8, Flaw> {
    let fit_of = |separator| {
        let sample: Vec<_> =
            rows::read(text, 1, separator).take(SAMPLE_ROWS).map_while(Result::ok).collect();
        let table = &sample[position_of_headings(&sample)..];
        let width = table.first().map_or(0, |headings| headings.cells.len());
        table.iter().filter(|row| width > 1 && row.cells.len() == width).count()
    };
    let [tab, comma, semicolon, bar] = [b'\t', b',', b';', b'|'].map(fit_of);
    if tab > 0 && tab >= comma.max(semicolon).max(bar) {
        Ok(b'\t')
    } else if comma == semicolon && comma > 0 && comma >= bar {
        let message = "both `,` and `;` could separate its columns; say which on a first line, as \
                       `sep=,` or `sep=;`";
        Err(Flaw::at(0, message))
    } else if comma >= semicolon.max(bar) {
        Ok(b',')
    } else if semicolon >= bar {
        Ok(b';')
    } else {
        Ok(b'|')
    }
}

/// The headings are the first row that has two cells filled, or else the first of all.
fn position_of_headings(sample: &[Row]) -> usize {
    sample.iter().position(|row| row.filled().count() > 1).unwrap_or(0)
}

/// Lone cells above a wider row may also be a sheet of one column, with a note beside one cell or
/// with the separator in its cells. A title is set off by an empty row or is a comment. Or else it
/// is padded as a spreadsheet does above a table that goes on as wide, or is a phrase above a wide one.
fn check_is_title(
    titles: &[Row],
    headings: &Row,
    below: &[Row],
    separator: u8,
) -> Result<(), Flaw> {
    let title = titles.last().expect("a row above the headings");
    let is_wide = headings.filled().count() > 2;
    let is_padded = title.cells.len() > 1 && title.filled().next() <= headings.filled().next();
    let full_rows = below.iter().filter(|row| row.filled().count() > 1).count();
    let is_table = full_rows * 2 >= below.len() && (titles.len() == 1 || is_wide);
    let is_phrase = title.cells.len() == 1 && title.cells[0].contains(' ');
    let is_plainly_above = (is_padded && is_table) || (is_phrase && is_wide);
    if headings.follows_empty_row || is_comment(title) || is_plainly_above {
        return Ok(());
    }
    let message = format!(
        "this row has one cell filled, and line {} has more. If it is a title, put an empty line \
         after it. If not, give every column a heading, and put quotes around a cell that has a {} in it",
        headings.line,
        name_of(separator)
    );
    Err(Flaw::at(title.line, message))
}

/// In a sheet of one column, a first row may be a title if it is a comment, or is set off from a
/// block of others.
fn check_is_no_title(headings: &Row, below: &[Row]) -> Result<(), Flaw> {
    let is_set_off = matches!(below, [first, second, ..] if first.follows_empty_row && !second.follows_empty_row);
    if is_set_off || is_comment(headings) {
        let message = "this may be a title, or the heading of the only column; have the file begin \
                       with a plain heading, and its cells right below that";
        return Err(Flaw::at(headings.line, message));
    }
    Ok(())
}

/// Whether the row begins as a comment does, or as the fence around a table in Markdown.
fn is_comment(row: &Row) -> bool {
    row.cells[0].starts_with("# ") || row.cells[0].starts_with("```")
}

/// A spreadsheet's row of sums would otherwise run as one more sample.
pub(super) fn check_is_no_total(last: &Row) -> Result<(), Flaw> {
    let first_cell = last.filled().next().map_or("", |column| &last.cells[column]);
    let label = first_cell.trim_end_matches(':').to_lowercase();
    if matches!(label.as_str(), "total" | "totals" | "grand total" | "sum") {
        let message = "this last row looks like a total; remove it, or move it up if it is to run";
        return Err(Flaw::at(last.line, message));
    }
    Ok(())
}

/// The row with a cell for each heading. `None` for one that repeats the headings, as where two
/// files were joined.
fn fit(mut row: Row, headings: &Row, separator: u8) -> Result<Option<Row>, Flaw> {
    let refuse = |message| Err(Flaw::at(row.line, message));
    let has_no_heading = |column: &usize| headings.cells.get(*column).is_none_or(String::is_empty);
    if let Some(column) = row.filled().find(has_no_heading) {
        return refuse(format!(
            "{} is in column {}, which has no heading on line {}; give it one, or put quotes around \
             a cell that has a {} in it",
            quoted(&row.cells[column]),
            column + 1,
            headings.line,
            name_of(separator)
        ));
    }
    let columns = headings.filled().count();
    let is_set_off = row.follows_empty_row && row.filled().count() == 1;
    if columns > 1 && (row.cells.len() == 1 || is_set_off) {
        return refuse(format!(
            "this row has one cell, and the headings on line {} have {columns}; remove it if it is a \
             note, or else give it all its cells, with a {} between them",
            headings.line,
            name_of(separator)
        ));
    }
    row.cells.resize(headings.cells.len(), String::new());
    Ok((columns == 1 || row.cells != headings.cells).then_some(row))
}

fn name_of(separator: u8) -> String {
    if separator == b'\t' { "tab".into() } else { format!("`{}`", char::from(separator)) }
}
