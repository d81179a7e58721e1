//! What a process runs, and the `$(NAME)` in its words.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{ByteBudget, TooLarge, limits::ARGUMENT_BYTES};

/// Environment variables by name.
pub type Env = BTreeMap<String, String>;

/// What a process runs. Text runs under the shell; a list is executed directly.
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

    /// A word that [`expand`](Self::expand) turns back into `word`.
    pub fn escape(word: &str) -> String {
        word.replace("$(", "$$(")
    }

    /// The words of a list, with `$(NAME)` replaced by what `lookup` finds.
    pub fn expand<T: AsRef<str>>(
        words: &[String],
        budget: &ByteBudget,
        lookup: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<String>, TooLarge> {
        let mut expanded = Vec::new();
        for word in words {
            let mut text = String::new();
            Self::expand_word(word, &lookup, |piece| text.push_str(piece))?;
            budget.take_argument(&text)?;
            expanded.push(text);
        }
        Ok(expanded)
    }

    /// Gives `emit` the expanded word piece by piece, and returns its length. Expansion stops
    /// before the piece that would make the word too long for a program.
    pub(crate) fn expand_word<T: AsRef<str>>(
        word: &str,
        lookup: impl Fn(&str) -> Option<T>,
        mut emit: impl FnMut(&str),
    ) -> Result<usize, TooLarge> {
        let mut length = 0;
        let mut push = |piece: &str| {
            length += piece.len();
            if length > ARGUMENT_BYTES {
                return Err(TooLarge::Argument);
            }
            emit(piece);
            Ok(())
        };
        let mut rest = word;
        while let Some((before, after)) = rest.split_once("$(") {
            let escaped = before.strip_suffix('$');
            push(escaped.unwrap_or(before))?;
            let name = if escaped.is_some() { None } else { leading_name(after) };
            match name.and_then(|name| Some((name, lookup(name)?))) {
                Some((name, value)) => {
                    push(value.as_ref())?;
                    rest = &after[name.len() + ")".len()..];
                }
                None => {
                    push("$(")?;
                    rest = after;
                }
            }
        }
        push(rest)?;
        Ok(length)
    }
}

/// The `NAME` of a text that follows a `$(`. The search ends at the next `$(`, or a word of many
/// openings would be read over and over.
fn leading_name(text: &str) -> Option<&str> {
    let before_next = text.split_once("$(").map_or(text, |(before, _)| before);
    before_next.split_once(')').map(|(name, _)| name)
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
        let lookup = |name: &str| (name == "A").then_some("<$(A)>");
        Command::expand(&[word.into()], &ByteBudget::for_exec(), lookup).unwrap().remove(0)
    }

    #[test]
    fn expansion_stops_at_the_first_value_that_does_not_fit() {
        let value = "x".repeat(100_000);
        let lookups = std::cell::Cell::new(0);
        let lookup = |_: &str| {
            lookups.set(lookups.get() + 1);
            Some(&value)
        };
        let one_word = Command::expand(&["$(A)".repeat(1000)], &ByteBudget::for_exec(), lookup);
        assert_eq!((one_word, lookups.take()), (Err(TooLarge::Argument), 2));

        let budget = ByteBudget::for_exec();
        let many_words = Command::expand(&vec!["$(A)".into(); 1000], &budget, lookup);
        assert_eq!((many_words, lookups.take()), (Err(budget.exceeded()), 63));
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
