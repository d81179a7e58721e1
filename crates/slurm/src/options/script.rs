//! A batch script, and the `#SBATCH` directives at its top.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use super::{
    getopt::{Given, Placement},
    tables::Submitter,
};
use crate::error::{Error, Result};

const DIRECTIVE: &[u8] = b"#SBATCH";

/// The bytes of a script that can be run: it names its interpreter, and has Unix's line ends.
#[derive(Debug, Clone)]
pub struct Script(Vec<u8>);

/// The options on one line of a script.
pub struct Directive {
    pub line: usize,
    pub options: Vec<Given>,
}

/// Whether any line of a file is a directive.
pub fn has_directives(bytes: &[u8]) -> bool {
    bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(DIRECTIVE))
}

impl Script {
    /// A script travels in a task's variables, and Linux limits those.
    pub const MOST_BYTES: usize = 1 << 20;

    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let fault = if bytes.len() > Self::MOST_BYTES {
            "Batch script is larger than the limit of 1 MiB."
        } else if bytes.is_empty() {
            "Batch script is empty!"
        } else if bytes.trim_ascii().is_empty() {
            "Batch script contains only whitespace!"
        } else if bytes.starts_with("\u{feff}".as_bytes()) {
            "This does not look like a batch script.  It has a byte-order mark before its #!"
        } else if !bytes.starts_with(b"#!") {
            "This does not look like a batch script.  The first\n\
             line must start with #! followed by the path to an interpreter.\n\
             For instance: #!/bin/sh"
        } else if bytes.contains(&0) {
            "The Slurm controller does not allow scripts that\ncontain a NULL character '\\0'."
        } else if bytes.windows(2).any(|pair| pair == b"\r\n") {
            "Batch script contains DOS line breaks (\\r\\n)\n\
             instead of expected UNIX line breaks (\\n)."
        } else if bytes.iter().take_while(|byte| **byte != b'\n').any(|byte| *byte == b'\r') {
            "Batch script has line breaks of \\r instead of \\n."
        } else {
            return Ok(Self(bytes));
        };
        Err(Error::failed(fault))
    }

    /// The script that `--wrap` stands for.
    pub fn wrapping(command: &str) -> Self {
        Self(format!("#!/bin/sh\n\n{command}\n").into_bytes())
    }

    /// The program that the first line names, and the one argument that Linux would give it.
    pub fn interpreter(&self) -> (&OsStr, Option<&OsStr>) {
        let line = self.lines().next().map_or(&[][..], |(_, line)| &line[b"#!".len()..]);
        let line = line.trim_ascii();
        let end = line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len());
        let argument = Some(line[end..].trim_ascii()).filter(|argument| !argument.is_empty());
        (OsStr::from_bytes(&line[..end]), argument.map(OsStr::from_bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// The directives that come before the first command.
    pub(super) fn directives(&self) -> Result<Vec<Directive>> {
        let mut directives = Vec::new();
        for (line, text) in self.lines().take_while(|(_, text)| !is_command(text)) {
            if let Some(text) = text.strip_prefix(DIRECTIVE) {
                let options = read_directive(&String::from_utf8_lossy(text));
                let options =
                    options.map_err(|cause| Error::Directive { line, cause: cause.into() })?;
                directives.push(Directive { line, options });
            }
        }
        Ok(directives)
    }

    /// The first line that looks like a directive, but comes too late to be one.
    pub(super) fn first_late_directive(&self) -> Option<usize> {
        let mut late = self.lines().skip_while(|(_, text)| !is_command(text));
        late.find(|(_, text)| text.starts_with(DIRECTIVE)).map(|(line, _)| line)
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (1..).zip(self.0.split(|byte| *byte == b'\n'))
    }
}

fn is_command(line: &[u8]) -> bool {
    line.trim_ascii().first().is_some_and(|first| *first != b'#')
}

fn read_directive(text: &str) -> Result<Vec<Given>> {
    let words = split(text)?;
    if matches!(words.first().map(String::as_str), Some("hetjob" | "packjob")) {
        return Err(Error::failed("hetjob is not supported: submit each part as a job of its own"));
    }
    let (options, stray) = Submitter::Sbatch.options().parse(&words, Placement::BeforeOperands)?;
    match stray.first() {
        Some(word) => Err(Error::usage(format!("Invalid directive found in batch script: {word}"))),
        None => Ok(options),
    }
}

/// Splits a line into words. Unlike in a shell, a `#` begins a comment in the middle of a word
/// too, and a backslash works within both kinds of quotes.
fn split(line: &str) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut open_quote = None;
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (c, open_quote) {
            ('\\', _) => word.get_or_insert_default().extend(chars.next()),
            (_, Some(quote)) if c == quote => open_quote = None,
            ('"' | '\'', None) => {
                word.get_or_insert_default();
                open_quote = Some(c);
            }
            ('#', None) => break,
            (_, None) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    if let Some(quote) = open_quote {
        return Err(Error::failed(format!("Unmatched `{quote}` in [{line}]")));
    }
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> Script {
        Script::new(format!("#!/bin/sh\n{text}").into_bytes()).unwrap()
    }

    #[test]
    fn directives_begin_in_column_one_and_end_at_the_first_command() {
        let script = script(
            "\n# a comment\n##SBATCH -J off\n #SBATCH -J indented\n#SBATCH\t-J 'a b'\\#$X#why\n\
             #SBATCH -C '' -c2\ntrue\n#SBATCH -J late\n",
        );
        let options = script.directives().unwrap().into_iter().flat_map(|line| line.options);
        assert_eq!(options.map(|given| given.value).collect::<Vec<_>>(), ["a b#$X", "", "2"]);
        assert_eq!(script.first_late_directive(), Some(9));
    }

    #[test]
    fn other_line_ends_are_refused_since_they_would_hide_directives() {
        for end in ["\r", "\r\n"] {
            let error = Script::new(format!("#!/bin/sh{end}#SBATCH -c 2{end}").into()).unwrap_err();
            assert!(error.to_string().contains("line breaks"), "{error}");
        }
    }

    #[test]
    fn a_bad_directive_is_named_with_its_line() {
        for (text, cause) in [("-J a b", ": b"), ("-J 'a", "Unmatched"), ("--nope", "--nope")] {
            let error = script(&format!("#SBATCH {text}")).directives().err().unwrap().to_string();
            assert!(error.starts_with("line 2: ") && error.contains(cause), "{error}");
        }
    }
}
