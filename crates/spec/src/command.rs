//! What a process runs, and the `$(NAME)` in its words.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Text runs under the shell; a list is executed directly.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "text, or a list of text")]
pub enum Command {
    Shell(String),
    /// `$(NAME)` is replaced if NAME is set, and `$$(NAME)` escapes that.
    Argv(Vec<String>),
}

impl Command {
    pub fn is_empty(&self) -> bool {
        self.words().is_empty()
    }

    /// The list, or the text as one word.
    pub fn words(&self) -> &[String] {
        match self {
            Self::Shell(line) => std::slice::from_ref(line),
            Self::Argv(words) => words,
        }
    }

    /// A list whose words reach the program as they are, whatever they hold.
    pub fn verbatim(words: impl IntoIterator<Item = String>) -> Self {
        Self::Argv(words.into_iter().map(|word| Self::escape(&word)).collect())
    }

    /// A word that [`expand`](Self::expand) turns back into this.
    pub fn escape(word: &str) -> String {
        word.replace("$(", "$$(")
    }

    /// The words that run `text` under a task's `shell`, or else its job's. They are not escaped.
    pub fn script(shell: Option<&str>, text: &str) -> Vec<String> {
        let shell = shell.unwrap_or("sh");
        let words = shlex::split(shell).filter(|words| !words.is_empty());
        [words.unwrap_or_else(|| vec![shell.into()]), vec!["-c".into(), text.into()]].concat()
    }

    /// One word of a list, with `$(NAME)` replaced by what `lookup` finds.
    pub fn expand<T: AsRef<str>>(word: &str, lookup: impl Fn(&str) -> Option<T>) -> String {
        let mut expanded = String::with_capacity(word.len());
        let mut rest = word;
        while let Some((before, after)) = rest.split_once("$(") {
            let escaped = before.strip_suffix('$');
            expanded.push_str(escaped.unwrap_or(before));
            let variable = after.split_once(')').filter(|_| escaped.is_none());
            let found = variable.and_then(|(name, tail)| Some((lookup(name)?, tail)));
            let (text, tail) =
                found.as_ref().map_or(("$(", after), |(it, tail)| (it.as_ref(), tail));
            expanded.push_str(text);
            rest = tail;
        }
        expanded + rest
    }
}

impl Default for Command {
    fn default() -> Self {
        Self::Argv(Vec::new())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(word: &str) -> String {
        Command::expand(word, |name| (name == "A").then_some("<$(A)>"))
    }

    #[test]
    fn only_variables_that_are_set_are_replaced() {
        for (word, expanded) in [
            ("$(A)$(A)", "<$(A)><$(A)>"),
            ("$$(A)", "$(A)"),
            ("$(B) $(date +%s) $A ${A} $$ $(A", "$(B) $(date +%s) $A ${A} $$ $(A"),
            ("$(cat $(A))", "$(cat <$(A)>)"),
        ] {
            assert_eq!(expand(word), expanded);
        }
    }

    #[test]
    fn verbatim_words_survive_expansion() {
        for word in ["$(A)", "$$(A)", "$$$(A)", "$(", "$(($(A)+1))", "$($(A)"] {
            let Command::Argv(words) = Command::verbatim([word.to_owned()]) else { panic!() };
            assert_eq!(expand(&words[0]), word);
        }
    }
}
