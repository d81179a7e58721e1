//! Columns of numbers: their commas, and what stands out in them.

use super::{Flaw, quoted, rows::Row};

/// What spreadsheets put between thousands in some languages.
const NO_BREAK_SPACES: [char; 2] = ['\u{a0}', '\u{202f}'];

/// Whether the text is a number, with a point or a comma for its decimals or thousands.
pub(super) fn is_number(text: &str) -> bool {
    let plain = text.replace(NO_BREAK_SPACES, "").replacen(['.', ','], "", 1).replace(',', ".");
    let is_list = text.matches(',').count() > 1;
    let is_word = !text.ends_with(|c: char| c.is_ascii_digit());
    !is_list && !is_word && plain.parse::<f64>().is_ok()
}

/// A word above nothing but numbers may be a unit or a second heading, but may also be a value such
/// as `auto`.
pub(super) fn note_on_first_row(rows: &[Row], column: usize, name: &str) -> Option<String> {
    let (first, later) = rows.split_first().filter(|(_, later)| later.len() > 1)?;
    let cell = &first.cells[column];
    let stands_out = !cell.is_empty() && !is_number(cell);
    (stands_out && later.iter().all(|row| is_number(&row.cells[column]))).then(|| {
        format!(
            "${name} is {} on line {}, and a number in every later row; remove that line if it only \
             has units or more headings",
            quoted(cell),
            first.line
        )
    })
}

/// Deals with a column of numbers of which some have a comma, and returns a note on that.
///
/// Spreadsheets separate with `;` where the comma marks decimals, so there it becomes the point that
/// programs expect. Elsewhere `1,250` may as well be thousands or a list, and stays as it is.
pub(super) fn settle_commas(
    rows: &mut [Row],
    column: usize,
    separator: u8,
    name: &str,
) -> Result<Option<String>, Flaw> {
    let cells = || rows.iter().map(|row| (row.line, &row.cells[column]));
    let is_with_comma = |(_, cell): &(usize, &String)| cell.contains(',') && is_number(cell);
    let Some((line, example)) = cells().find(is_with_comma) else { return Ok(None) };
    // A word such as `NA` leaves it a column of numbers, but a list such as `0,1,2` does not.
    if cells().any(|(_, cell)| cell.contains(',') && !is_number(cell)) {
        return Ok(None);
    }
    let example = quoted(example);
    if separator != b';' {
        return Ok(Some(format!(
            "${name} is {example} on line {line}, with its comma; if that is a number, programs \
             expect a point for decimals, and nothing between thousands"
        )));
    }
    if let Some((other, cell)) = cells().find(|(_, cell)| cell.contains('.') && is_number(cell)) {
        let message = format!(
            "{} has a point, and {example} on line {line} a comma; write the numbers of ${name} with \
             one of them for decimals, and nothing between thousands",
            quoted(cell)
        );
        return Err(Flaw::at(other, message));
    }
    for row in rows {
        let cell = &mut row.cells[column];
        if is_number(cell) {
            *cell = cell.replace(NO_BREAK_SPACES, "").replace(',', ".");
        }
    }
    Ok(Some(format!("${name} has a point for each decimal comma, as in {example} on line {line}")))
}
