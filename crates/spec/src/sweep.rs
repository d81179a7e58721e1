//! How many replicas a task has, and the parameters of each.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Env, TaskSpec};

/// One replica's parameters: text for `GANGER_ITEM`, or a map of variables.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "text, or a map of text")]
pub enum Item {
    Text(String),
    #[schema(value_type = std::collections::BTreeMap<String, String>)]
    Variables(Env),
}

pub(crate) const ITEM_VARIABLE: &str = "GANGER_ITEM";
/// A list of replicas has a label for each, so a long value must not be repeated in full.
const LABEL_BYTES: usize = 4096;

impl TaskSpec {
    /// Whether `each` or `matrix` gives its replicas.
    pub(crate) fn is_swept(&self) -> bool {
        self.each.is_some() || !self.matrix.is_empty()
    }

    /// Saturates, so that validation can refuse a matrix of any size.
    pub fn replica_count(&self) -> u64 {
        let standbys = self.team.as_ref().map_or(0, |team| u64::from(team.standbys));
        if !self.is_swept() {
            return u64::from(self.replicas.unwrap_or(1)) + standbys;
        }
        let sizes = self.each.iter().map(Vec::len).chain(self.matrix.values().map(Vec::len));
        sizes.fold(1, |count: u64, size| count.saturating_mul(size as u64)).saturating_add(standbys)
    }

    /// The variables that `each` and `matrix` give to one replica.
    pub fn parameters(&self, index: u32) -> Vec<(&str, &str)> {
        let mut parameters = Vec::new();
        let mut rest = index as usize;
        for (name, values) in self.matrix.iter().rev().filter(|(_, values)| !values.is_empty()) {
            parameters.push((name.as_str(), values[rest % values.len()].as_str()));
            rest /= values.len();
        }
        match self.each.as_ref().and_then(|items| items.get(rest)) {
            Some(Item::Text(text)) => parameters.push((ITEM_VARIABLE, text)),
            Some(Item::Variables(variables)) => {
                parameters.extend(variables.iter().rev().map(|(k, v)| (k.as_str(), v.as_str())));
            }
            None => {}
        }
        parameters.reverse();
        parameters
    }

    /// One replica's parameters as a line for people, if it has any. A very long one is cut short.
    pub fn item_label(&self, index: u32) -> Option<String> {
        let parameters = self.parameters(index);
        if parameters.is_empty() {
            return None;
        }
        let mut label = String::new();
        for (position, (name, value)) in parameters.into_iter().enumerate() {
            let space = if position == 0 { "" } else { " " };
            let (name, equals) = if name == ITEM_VARIABLE { ("", "") } else { (name, "=") };
            for piece in [space, name, equals, value] {
                let room = LABEL_BYTES - label.len();
                label.push_str(&piece[..piece.floor_char_boundary(room)]);
                if piece.len() > room {
                    return Some(label + "...");
                }
            }
        }
        Some(label)
    }
}

#[cfg(test)]
mod tests {
    use crate::TaskSpec;

    #[test]
    fn each_and_matrix_multiply_and_the_last_variable_changes_fastest() {
        let task: TaskSpec = serde_json::from_str(
            r#"{"run": "x", "each": ["a", {"K": "b"}], "matrix": {"Z": ["1", "2"], "A": ["3.10", "4"]}}"#,
        )
        .unwrap();
        assert_eq!(task.replica_count(), 8);
        let labels = [0, 1, 2, 7].map(|index| task.item_label(index).unwrap());
        assert_eq!(labels, ["a Z=1 A=3.10", "a Z=1 A=4", "a Z=2 A=3.10", "K=b Z=2 A=4"]);
    }

    #[test]
    fn a_very_long_label_is_cut_short() {
        let mut task = TaskSpec::default();
        task.matrix.insert("AB".into(), vec!["é".repeat(50_000)]);
        assert_eq!(task.item_label(0).unwrap(), format!("AB={}...", "é".repeat(2046)));
    }
}
