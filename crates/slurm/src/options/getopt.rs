//! Reading a command line by the rules of `getopt_long`, on which scripts rely.

use crate::error::{Error, Result};

/// The options of a command, in lists with white space between their entries.
///
/// An entry is the option's names with `|` between them, of which the first is the one that the
/// code knows it by. A name of one letter is a short option. A final `=` says that it takes a value,
/// and `=?` that it may, if that is in the same word.
#[derive(Clone, Copy)]
pub struct Options(pub &'static [&'static str]);

/// An option that was on the command line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Given {
    pub name: &'static str,
    /// Empty if there was none.
    pub value: String,
}

/// Where options may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    /// The first other word begins a command, whose options are its own.
    BeforeOperands,
    Anywhere,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    None,
    Optional,
    Required,
}

#[derive(Clone, Copy)]
struct Entry {
    names: &'static str,
    value: Value,
}

impl Entry {
    fn names(self) -> impl Iterator<Item = &'static str> {
        self.names.split('|')
    }

    fn name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }
}

impl Options {
    /// Returns the options in their order, and the other words.
    pub fn parse(
        self,
        words: &[String],
        placement: Placement,
    ) -> Result<(Vec<Given>, Vec<String>)> {
        let mut given = Vec::new();
        let mut operands = Vec::new();
        let mut words = words.iter().cloned();
        while let Some(word) = words.next() {
            if word == "--" {
                break;
            } else if let Some(long) = word.strip_prefix("--") {
                given.push(self.read_long(long, &mut words)?);
            } else if word.len() > 1 && word.starts_with('-') {
                self.read_short(&word[1..], &mut words, &mut given)?;
            } else {
                operands.push(word);
                if placement == Placement::BeforeOperands {
                    break;
                }
            }
        }
        operands.extend(words);
        Ok((given, operands))
    }

    /// Whether one of the options is known by this name.
    pub fn has(self, name: &str) -> bool {
        self.entries().any(|entry| entry.name() == name)
    }

    /// Each option as it would be typed, for help.
    pub fn spellings(self) -> impl Iterator<Item = String> {
        self.entries().map(|entry| {
            let short = entry.names().find(|name| name.len() == 1);
            let short = short.map_or("    ".into(), |letter| format!("-{letter}, "));
            let value = match entry.value {
                Value::None => "",
                Value::Optional => "[=VALUE]",
                Value::Required => "=VALUE",
            };
            format!("{short}--{}{value}", entry.name())
        })
    }

    fn entries(self) -> impl Iterator<Item = Entry> {
        self.0.iter().flat_map(|list| list.split_whitespace()).map(|text| {
            match text.split_once('=') {
                None => Entry { names: text, value: Value::None },
                Some((names, "?")) => Entry { names, value: Value::Optional },
                Some((names, _)) => Entry { names, value: Value::Required },
            }
        })
    }

    fn read_long(self, text: &str, words: &mut impl Iterator<Item = String>) -> Result<Given> {
        let (typed, attached) = match text.split_once('=') {
            Some((typed, value)) => (typed, Some(value.to_owned())),
            None => (text, None),
        };
        let entry = self.find_long(typed, text)?;
        let name = entry.name();
        let value = match (entry.value, attached) {
            (Value::None, Some(_)) => {
                return Err(Error::Option(format!("option '--{name}' doesn't allow an argument")));
            }
            (Value::Required, None) => words
                .next()
                .ok_or_else(|| Error::Option(format!("option '--{name}' requires an argument")))?,
            (_, attached) => attached.unwrap_or_default(),
        };
        Ok(Given { name, value })
    }

    /// Finds an option by its whole name, or by a beginning that no other has.
    fn find_long(self, typed: &str, word: &str) -> Result<Entry> {
        let wanted = typed.replace('_', "-");
        let mut candidates = Vec::new();
        for entry in self.entries() {
            let long_names = || entry.names().filter(|name| name.len() > 1);
            if long_names().any(|name| name == wanted) {
                return Ok(entry);
            }
            if !wanted.is_empty() && long_names().any(|name| name.starts_with(&wanted)) {
                candidates.push(entry);
            }
        }
        match candidates[..] {
            [] => Err(Error::Option(format!("unrecognized option '--{word}'"))),
            [only] => Ok(only),
            _ => {
                let names: String =
                    candidates.iter().map(|entry| format!(" '--{}'", entry.name())).collect();
                Err(Error::Option(format!("option '--{word}' is ambiguous; possibilities:{names}")))
            }
        }
    }

    /// Reads the letters of one word. The first that takes a value has the rest for it.
    fn read_short(
        self,
        letters: &str,
        words: &mut impl Iterator<Item = String>,
        given: &mut Vec<Given>,
    ) -> Result<()> {
        for (at, letter) in letters.char_indices() {
            let (typed, rest) = letters[at..].split_at(letter.len_utf8());
            let entry = self.entries().find(|entry| entry.names().any(|name| name == typed));
            let entry =
                entry.ok_or_else(|| Error::Option(format!("invalid option -- '{letter}'")))?;
            let value = match entry.value {
                Value::None => String::new(),
                Value::Required if rest.is_empty() => words.next().ok_or_else(|| {
                    Error::Option(format!("option requires an argument -- '{letter}'"))
                })?,
                Value::Required | Value::Optional => rest.to_owned(),
            };
            given.push(Given { name: entry.name(), value });
            if entry.value != Value::None {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPTIONS: Options = Options(&["cpus|c= hold|H error|e= exclusive=? mem= mem-per-cpu="]);

    fn parse(line: &str, placement: Placement) -> Result<String> {
        let (given, operands) = OPTIONS.parse(&shlex::split(line).unwrap(), placement)?;
        let given = given.iter().map(|Given { name, value }| format!("{name}={value}"));
        Ok(given.chain(operands).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn every_spelling_of_an_option_is_read() {
        let line = "-Hc4 -c 5 --err x --mem 1 --mem_per=2 --exclusive script -H";
        assert_eq!(
            parse(line, Placement::BeforeOperands).unwrap(),
            "hold= cpus=4 cpus=5 error=x mem=1 mem-per-cpu=2 exclusive= script -H"
        );
        assert_eq!(parse("a -H -- -c", Placement::Anywhere).unwrap(), "hold= a -c");
    }

    #[test]
    fn a_mistake_is_named() {
        for (line, cause) in [
            ("--e x", "ambiguous"),
            ("--nope", "unrecognized option '--nope'"),
            ("-é", "invalid option -- 'é'"),
            ("--cpus", "requires an argument"),
            ("--hold=1", "doesn't allow"),
        ] {
            let error = parse(line, Placement::Anywhere).unwrap_err().to_string();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
