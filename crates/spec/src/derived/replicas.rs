//! How many replicas a task has, and the parameters of each.

use std::collections::BTreeSet;

use crate::{
    Condition, Each, Item, JobSpec, Name, Role, SuccessRule, TaskSpec, values::items::ITEM_VARIABLE,
};

/// A list of replicas has a label for each, so a long value must not be repeated in full.
const LABEL_BYTES: usize = 4096;

impl TaskSpec {
    /// Whether `each` or `matrix` gives its replicas.
    pub fn is_swept(&self) -> bool {
        self.each.is_some() || !self.matrix.is_empty()
    }

    /// The items that its `each` lists.
    pub fn listed_items(&self) -> &[Item] {
        match &self.each {
            Some(Each::Items(items)) => items,
            Some(Each::From { .. }) | None => &[],
        }
    }

    /// The task that finds this one's items.
    pub fn source(&self) -> Option<&Name> {
        match &self.each {
            Some(Each::From { from, .. }) => Some(from),
            Some(Each::Items(_)) | None => None,
        }
    }

    /// Whether its items are yet to be found. One replica stands for all of them until then.
    pub fn awaits_items(&self) -> bool {
        matches!(self.each, Some(Each::From { found: None, .. }))
    }

    /// The tasks that this one follows replica by replica.
    pub fn upstreams(&self) -> impl Iterator<Item = &Name> {
        let followed = self.after.iter().filter(|(_, condition)| **condition == Condition::Each);
        followed.map(|(name, _)| name)
    }

    /// How many replicas `matrix` makes of each item.
    pub(crate) fn combinations(&self) -> u64 {
        self.matrix.values().map(|values| values.len() as u64).fold(1, u64::saturating_mul)
    }

    /// How many replicas the task has, standbys included. The count saturates, so that validation
    /// can refuse a matrix of any size.
    pub fn replica_count(&self) -> u64 {
        let for_items = |count: usize| self.combinations().saturating_mul(count as u64);
        let count = match &self.each {
            Some(Each::Items(items)) => for_items(items.len()),
            Some(Each::From { found: Some(items), .. }) => for_items(items.len()),
            Some(Each::From { found: None, .. }) => 1,
            None if self.matrix.is_empty() => self.replicas.unwrap_or(1).into(),
            None => self.combinations(),
        };
        count.saturating_add(self.standbys())
    }

    /// How many of the replicas are not standbys.
    pub fn members(&self) -> u32 {
        (self.replica_count() - self.standbys()) as u32
    }

    fn standbys(&self) -> u64 {
        self.team.as_ref().map_or(0, |team| team.standbys.into())
    }

    /// The variables that `each` and `matrix` give to one replica.
    pub fn parameters(&self, index: u32) -> Vec<(&str, &str)> {
        let mut parameters = Vec::new();
        if self.awaits_items() {
            return parameters;
        }
        let mut rest = index as usize;
        for (name, values) in self.matrix.iter().rev().filter(|(_, values)| !values.is_empty()) {
            parameters.push((name.as_str(), values[rest % values.len()].as_str()));
            rest /= values.len();
        }
        if let Some(Each::From { found: Some(items), .. }) = &self.each {
            parameters.extend(items.get(rest).map(|text| (ITEM_VARIABLE, text.as_str())));
        }
        match self.listed_items().get(rest) {
            Some(Item::Text(text)) => parameters.push((ITEM_VARIABLE, text)),
            Some(Item::Variables(variables)) => {
                parameters.extend(variables.iter().rev().map(|(name, value)| (&**name, &**value)));
            }
            None => {}
        }
        parameters.reverse();
        parameters
    }

    /// One replica's parameters as a line for people, if it has any. A very long one is cut short.
    pub fn item_label(&self, index: u32) -> Option<String> {
        let mut parameters = self.parameters(index);
        if parameters.is_empty() {
            return None;
        }
        // A column of a sheet may also be a variable in capitals, which would only repeat it.
        let twins: BTreeSet<_> = parameters
            .iter()
            .filter(|(name, _)| name.contains(char::is_lowercase))
            .map(|(name, value)| (name.to_uppercase(), *value))
            .collect();
        if !twins.is_empty() {
            parameters.retain(|(name, value)| !twins.contains(&(name.to_string(), *value)));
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

impl JobSpec {
    /// The named ports of all replicas together.
    pub fn port_count(&self) -> u64 {
        let ports = |task: &TaskSpec| task.replica_count().saturating_mul(task.ports.len() as u64);
        self.tasks.values().map(ports).fold(0, u64::saturating_add)
    }
}

impl SuccessRule {
    /// The positions in the job of the tasks that the rule counts.
    pub fn positions(&self, job: &JobSpec) -> Vec<usize> {
        let mut positions: Vec<_> = if self.tasks.is_empty() {
            (0..job.tasks.len()).filter(|at| job.tasks[*at].role() == Role::Main).collect()
        } else {
            self.tasks.iter().filter_map(|name| job.tasks.get_index_of(name)).collect()
        };
        positions.sort_unstable();
        positions.dedup();
        positions
    }

    /// How many replicas the rule counts.
    pub fn chosen(&self, job: &JobSpec) -> u64 {
        let within =
            |count| self.indexes.as_ref().map_or(count, |indexes| indexes.count_below(count));
        let counts = self.positions(job).into_iter().map(|at| job.tasks[at].replica_count());
        counts.map(within).fold(0, u64::saturating_add)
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
