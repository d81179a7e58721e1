//! From a column's heading to the variables that hold its cells.

use std::collections::BTreeMap;

use ganger_spec::limits::NAME_BYTES;

use super::{Flaw, numbers, quoted, rows::Row};

/// What goes before a name that could not be used as it is.
const PREFIX: &str = "ROW_";

/// Variables that the shell, the system or common programs act on. A name that ends in `_` is a
/// prefix.
const RESERVED: &str = "\
    PATH HOME USER LOGNAME SHELL PWD OLDPWD HOSTNAME DISPLAY TERM LANG LANGUAGE LC_ TZ TMPDIR TMP TEMP \
    IFS ENV CDPATH BASH BASH_ BASHOPTS BASHPID SHELLOPTS SHLVL UID EUID GROUPS PPID RANDOM SECONDS \
    LINENO LINES COLUMNS OPTARG OPTIND PS1 PS2 PS4 HOSTTYPE OSTYPE FUNCNAME PIPESTATUS \
    LD_ XDG_ SSH_ PYTHONPATH PYTHONHOME VIRTUAL_ENV HTTP_PROXY HTTPS_PROXY NO_PROXY \
    CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER GANGER_";

/// The variable for one column.
pub(super) struct Variable {
    heading: String,
    /// The heading in capitals, which is the same however the heading is spelt.
    pub name: String,
    /// The name that it would have had, if that is reserved.
    instead_of: Option<String>,
}

impl Variable {
    fn of(heading: &str, column: usize) -> Self {
        let ascii = deunicode::deunicode(heading).to_ascii_uppercase();
        let words =
            ascii.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = Vec::from_iter(words).join("_");
        name.truncate(NAME_BYTES);
        let instead_of = is_reserved(&name).then(|| name.clone());
        if name.is_empty() {
            name = format!("COLUMN_{}", column + 1);
        } else if instead_of.is_some() || name.starts_with(|c: char| c.is_ascii_digit()) {
            name.insert_str(0, PREFIX);
        }
        Self { heading: heading.to_owned(), name, instead_of }
    }

    /// Whether a script can use the heading as it is written, and may have it for its own.
    fn keeps_heading(&self) -> bool {
        let heading = &self.heading;
        let is_name = heading.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !heading.starts_with(|c: char| c.is_ascii_digit())
            && heading.bytes().any(|byte| byte.is_ascii_alphabetic())
            && heading.len() <= NAME_BYTES;
        // Programs read the variables for proxies in small letters too.
        is_name && !is_reserved(heading) && !heading.ends_with("_proxy")
    }

    /// The name in capitals, and the heading too if that is another usable name.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let as_written =
            (self.keeps_heading() && self.heading != self.name).then_some(&*self.heading);
        [&*self.name].into_iter().chain(as_written)
    }

    /// What its user could not have guessed.
    pub fn note(&self) -> Option<String> {
        let heading = quoted(&self.heading);
        let names = Vec::from_iter(self.names().map(|name| format!("${name}"))).join(" and ");
        let hidden = self.names().find(|name| std::env::var_os(name).is_some());
        match (&self.instead_of, hidden) {
            (Some(own), _) => {
                Some(format!("the column {heading} is {names}, and ${own} stays as it is"))
            }
            (None, Some(hidden)) => {
                Some(format!("the column {heading} is {names}, in place of your own ${hidden}"))
            }
            (None, None) if self.keeps_heading() => None,
            (None, None) => Some(format!("the column {heading} is {names}")),
        }
    }
}

fn is_reserved(name: &str) -> bool {
    let matches =
        |entry: &str| if entry.ends_with('_') { name.starts_with(entry) } else { name == entry };
    RESERVED.split_whitespace().any(matches)
}

/// The variable of each column that has a heading.
pub(super) fn of_headings(headings: &Row) -> Result<Vec<Option<Variable>>, Flaw> {
    let mut variables = Vec::new();
    let mut taken = BTreeMap::new();
    for (column, heading) in headings.cells.iter().enumerate() {
        if heading.is_empty() {
            variables.push(None);
            continue;
        }
        if numbers::is_number(heading) {
            let message = format!(
                "{} is a number, where a heading belongs; the first row must name the columns",
                quoted(heading)
            );
            return Err(Flaw::at(headings.line, message));
        }
        let variable = Variable::of(heading, column);
        if let Some(earlier) = taken.insert(variable.name.clone(), heading) {
            let (earlier, heading, name) = (quoted(earlier), quoted(heading), variable.name);
            let message =
                format!("the columns {earlier} and {heading} would both be ${name}; rename one");
            return Err(Flaw::at(headings.line, message));
        }
        variables.push(Some(variable));
    }
    Ok(variables)
}
