//! What `--export` passes on.

use ganger_spec::Env;
use serde::{Deserialize, Serialize};

/// Which variables a script or a step gets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Export {
    pub inherited: Inherited,
    /// The caller's variables that pass by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// The variables that were given with a value. They override the caller's.
    #[serde(skip_serializing_if = "Env::is_empty")]
    pub values: Env,
}

/// What the variables that are not named come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inherited {
    #[default]
    All,
    /// For a script, a fresh login. For a step, nothing.
    Login,
    Nothing,
}

impl Export {
    pub fn parse(text: &str) -> Option<Self> {
        let mut export = Self { inherited: Inherited::Login, ..Self::default() };
        for item in split_outside_quotes(text) {
            match (item.to_ascii_uppercase().as_str(), item.split_once('=')) {
                ("ALL", _) => export.inherited = Inherited::All,
                ("NIL", _) => export.inherited = Inherited::Nothing,
                ("NONE" | "", _) => {}
                (_, Some(("", _))) => return None,
                (_, Some((name, value))) => drop(export.values.insert(name.into(), value.into())),
                (_, None) => export.names.push(item),
            }
        }
        Some(export)
    }

    /// Whether the caller's variable of this name passes. Those that describe a job always do.
    pub fn passes(&self, name: &str) -> bool {
        self.inherited == Inherited::All
            || ["SLURM_", "SLURMD_", "GANGER_"].iter().any(|prefix| name.starts_with(prefix))
            || self.names.iter().any(|named| named == name)
    }

    /// The setting that `srun` inherits. It has no values, since the script has those by then.
    pub fn for_steps(&self) -> Option<String> {
        let names: Vec<_> = self.names.iter().chain(self.values.keys()).cloned().collect();
        match self.inherited {
            Inherited::All => None,
            Inherited::Nothing => Some("NIL".into()),
            Inherited::Login if names.is_empty() => Some("NONE".into()),
            Inherited::Login => Some(names.join(",")),
        }
    }
}

/// Splits at commas. A value in quotes may have commas of its own, and keeps its quotes.
fn split_outside_quotes(text: &str) -> Vec<String> {
    let mut items = Vec::new();
    let mut item = String::new();
    let mut open_quote = None;
    for c in text.chars() {
        match (c, open_quote) {
            (',', None) => {
                items.push(std::mem::take(&mut item));
                continue;
            }
            ('"' | '\'', None) => open_quote = Some(c),
            (_, Some(quote)) if c == quote => open_quote = None,
            _ => {}
        }
        item.push(c);
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_all_passes_what_is_not_named() {
        let some = Export::parse("A,B=x=y,C='1,2'").unwrap();
        assert!(some.passes("A") && some.passes("SLURM_X") && !some.passes("PATH"));
        assert_eq!((&some.values["B"][..], &some.values["C"][..]), ("x=y", "'1,2'"));
        assert_eq!(some.for_steps().unwrap(), "A,B,C");
        assert!(Export::parse("B=x,all").unwrap().passes("PATH"));
        assert_eq!(Export::parse("=x"), None);
    }
}
