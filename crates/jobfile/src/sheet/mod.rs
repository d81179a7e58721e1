//! Reads a CSV or TSV file as the items of a task: a map of variables for each row.
//!
//! Spreadsheets and people write the same table in many ways. Each gives the same items, or else is
//! refused with its line and what to change. `rows` cuts the text into cells, `table` finds the
//! headings among them, `names` makes variables of those, and `numbers` looks at columns of numbers.

mod names;
mod numbers;
mod rows;
mod table;

use std::path::{Path, PathBuf};

use ganger_spec::{Env, Item, limits::REQUEST_BYTES};

use self::{names::Variable, table::Table};
use crate::{Located, Rejection, Source, limits};

const WORKBOOKS: [&str; 6] = ["xlsx", "xlsm", "xlsb", "xls", "ods", "numbers"];

/// What a sheet gives a task.
#[derive(Debug)]
pub struct Sheet {
    /// One map of variables for each row, at least one.
    pub items: Vec<Item>,
    /// What its reader should be told, such as the name that a heading has been given.
    pub notes: Vec<Located>,
}

/// How much the sheets that are read together have come to. They are sent in one request.
#[derive(Debug, Default)]
pub(crate) struct SheetBudget {
    file_bytes: usize,
    rows: usize,
    cells: usize,
    variable_bytes: usize,
}

/// What job files that are read together share, for the sheets that they name.
#[derive(Debug, Default)]
pub(crate) struct Sheets {
    /// The folder of the job file that is being read.
    pub folder: PathBuf,
    pub budget: SheetBudget,
    /// The notes on that file's sheets.
    pub notes: Vec<Located>,
}

/// What is wrong with a sheet. The line counts from 1, and is 0 for the file as a whole.
struct Flaw {
    line: usize,
    message: String,
}

impl Flaw {
    fn at(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

impl Sheet {
    /// Reads a file. The path `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Rejection> {
        Self::read_within(path, &mut SheetBudget::default())
    }

    pub(crate) fn read_within(path: &Path, budget: &mut SheetBudget) -> Result<Self, Rejection> {
        let extension = path.extension().unwrap_or_default();
        if WORKBOOKS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            let message = "this is a workbook; save its sheet as CSV in UTF-8";
            return Err(Rejection::of_file(&path.display().to_string(), message));
        }
        let Source { text, file, .. } = Source::read(path)?;
        let located = |Flaw { line, message }| Located::of_line(&file, line, &message);
        match parse(&text, budget) {
            Ok((items, notes)) => {
                let notes = notes.iter().map(|note| Located::of_file(&file, note)).collect();
                Ok(Self { items, notes })
            }
            Err(flaw) => Err(Rejection { problems: vec![located(flaw)] }),
        }
    }
}

/// The items, and the notes.
fn parse(text: &str, budget: &mut SheetBudget) -> Result<(Vec<Item>, Vec<String>), Flaw> {
    budget.file_bytes += text.len();
    budget.check()?;
    let Table { separator, has_title, headings, rows } = Table::find(text)?;
    let mut notes = Vec::new();
    if has_title {
        notes.push(format!(
            "the headings are on line {}, and what is above is a title",
            headings.line
        ));
    }
    let variables = names::of_headings(&headings)?;
    notes.extend(variables.iter().flatten().filter_map(Variable::note));

    let mut cells = Vec::new();
    for row in rows {
        let row = row?;
        budget.rows += 1;
        budget.cells += row.cells.len();
        for (variable, cell) in variables.iter().zip(&row.cells) {
            for name in variable.iter().flat_map(Variable::names) {
                budget.variable_bytes += name.len() + cell.len();
            }
        }
        budget.check()?;
        cells.push(row);
    }
    match &cells[..] {
        [] => return Err(Flaw::at(headings.line, "there is no row below these headings")),
        [_] => {}
        [.., last] => table::check_is_no_total(last)?,
    }
    for (column, variable) in variables.iter().enumerate() {
        if let Some(variable) = variable {
            notes.extend(numbers::note_on_first_row(&cells, column, &variable.name));
            notes.extend(numbers::settle_commas(&mut cells, column, separator, &variable.name)?);
        }
    }

    let mut items = Vec::new();
    for row in cells {
        let mut env = Env::new();
        for (variable, cell) in variables.iter().zip(row.cells) {
            let names = variable.iter().flat_map(Variable::names);
            env.extend(names.map(|name| (name.to_owned(), cell.clone())));
        }
        items.push(Item::Variables(env));
    }
    Ok((items, notes))
}

impl SheetBudget {
    fn check(&self) -> Result<(), Flaw> {
        let limit = if self.file_bytes > limits::BYTES {
            format!("{} MiB", limits::BYTES >> 20)
        } else if self.rows > limits::ROWS {
            format!("{} rows", limits::ROWS)
        } else if self.cells > limits::CELLS {
            format!("{} cells", limits::CELLS)
        } else if self.variable_bytes > REQUEST_BYTES {
            format!("{} MiB of variables", REQUEST_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Flaw::at(0, format!("the sheets are over the limit of {limit}")))
    }
}

/// A cell or a heading as a message shows it.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}
