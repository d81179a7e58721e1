//! Giving a pipeline's tasks their replicas: those of the task that they follow, or one for each
//! item that another has found.

use std::collections::BTreeMap;

use crate::{BadValue, Each, Graph, ItemList, JobSpec, JsonSize, Name, Problem, TaskIx, limits};

/// The items that the replicas of one task have written so far.
#[derive(Debug, Clone, Default)]
pub struct WrittenItems {
    by_replica: BTreeMap<u32, ItemList>,
    count: usize,
    bytes: usize,
}

impl WrittenItems {
    /// How many replicas have written their items, even if that was none.
    pub fn replicas(&self) -> u32 {
        self.by_replica.len() as u32
    }

    /// Checks that one more replica's items keep the task within the limits.
    pub fn check_room(&self, items: &ItemList, max_items: usize) -> Result<(), BadValue> {
        if self.count + items.len() > max_items {
            return Err(ItemList::too_many(max_items));
        }
        if self.bytes + items.bytes() > limits::FOUND_BYTES {
            return Err(ItemList::too_large());
        }
        Ok(())
    }

    pub fn add(&mut self, index: u32, items: ItemList) {
        self.count += items.len();
        self.bytes += items.bytes();
        self.by_replica.insert(index, items);
    }

    fn into_list(self) -> ItemList {
        self.by_replica.values().flat_map(|items| items.iter().cloned()).collect()
    }
}

impl JobSpec {
    /// Gives each task that follows another, and says nothing of its own replicas, those of the
    /// other. It comes before validation, so the job need not be valid.
    pub fn inherit_replicas(&mut self) -> Result<(), Problem> {
        if self.tasks.values().all(|task| task.upstreams().next().is_none()) {
            return Ok(());
        }
        let mut copied = JsonSize::default();
        for task in Graph::of(self).order() {
            let (name, downstream) = self.tasks.get_index(task.at()).expect("a task of the job");
            if downstream.is_swept() || downstream.replicas.is_some() {
                continue;
            }
            let upstreams = downstream.upstreams().filter_map(|upstream| self.tasks.get(upstream));
            let Some(upstream) = upstreams.min_by_key(|upstream| !upstream.is_swept()) else {
                continue;
            };
            if upstream.is_swept() {
                copied.add_value(&(&upstream.each, &upstream.matrix));
            }
            if let Some(limit) = copied.passed_limit() {
                let message = format!(
                    "the items that tasks take from those they follow are over the limit of {limit}"
                );
                return Err(Problem::new(["tasks", name.as_str(), "after"], message));
            }
            let inherited = (upstream.replicas, upstream.each.clone(), upstream.matrix.clone());
            let downstream = &mut self.tasks[task.at()];
            (downstream.replicas, downstream.each, downstream.matrix) = inherited;
        }
        Ok(())
    }

    /// Gives the tasks that wait for items those of every source whose replicas have all written
    /// theirs, and takes these sources out of `written`. The job must be valid.
    pub fn take_items(&mut self, written: &mut BTreeMap<TaskIx, WrittenItems>) {
        let mut complete = BTreeMap::new();
        // A source that has itself found nothing to fan out over is complete at once.
        for task in Graph::of(self).order() {
            let Some(Each::From { from, found: None }) = &self.tasks[task.at()].each else {
                continue;
            };
            let (position, _, source) = self.tasks.get_full(from).expect("a valid job");
            let key = TaskIx(position as u32);
            let have_written = written.get(&key).map_or(0, WrittenItems::replicas);
            if !source.awaits_items() && u64::from(have_written) == source.replica_count() {
                let items = || written.remove(&key).unwrap_or_default().into_list();
                complete.entry(key).or_insert_with(items);
            }
            if let Some(Each::From { found, .. }) = &mut self.tasks[task.at()].each {
                *found = complete.get(&key).cloned();
            }
        }
    }

    /// Gives an edited job, which must be valid, the items that the `old` one has found. Its sources
    /// must stay as they were, since those that have succeeded will not write theirs again.
    pub fn keep_found_items(&mut self, old: &Self) -> Result<(), Problem> {
        let refuse = |name: &Name, why: &str| {
            Problem::new(["tasks", name.as_str()], format!("{why}; submit the file as a new job"))
        };
        let mut found_by = BTreeMap::new();
        for task in old.tasks.values() {
            if let Some(Each::From { from, found }) = &task.each {
                found_by.insert(from, found);
            }
        }
        for (name, task) in &mut self.tasks {
            if old.tasks.get(name).is_some_and(|before| before.source() != task.source()) {
                return Err(refuse(name, "a retry cannot add, drop or change its `each: {from}`"));
            }
            let Some(Each::From { from, found }) = &mut task.each else { continue };
            match found_by.get(from) {
                Some(&items) => found.clone_from(items),
                None if old.tasks.contains_key(from) => {
                    return Err(refuse(name, &format!("no items were kept of `{from}`")));
                }
                None => {}
            }
        }
        for &source in found_by.keys() {
            if self.tasks[source].replica_count() != old.tasks[source].replica_count() {
                return Err(refuse(source, "a retry cannot change how many replicas find items"));
            }
        }
        self.take_items(&mut BTreeMap::new());
        Ok(())
    }

    /// The most items that one task may find. The job stays within its limit on replicas even if
    /// every source finds that many.
    pub fn max_found_items(&self) -> usize {
        let mut fixed: u64 = 0;
        let mut for_each_item: u64 = 0;
        for task in self.tasks.values() {
            match task.source() {
                Some(_) => for_each_item = for_each_item.saturating_add(task.combinations()),
                None => fixed = fixed.saturating_add(task.replica_count()),
            }
        }
        let room = limits::REPLICAS.saturating_sub(fixed) / for_each_item.max(1);
        limits::FOUND_ITEMS.min(room as usize)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn replica_counts(job: &JobSpec) -> Vec<u64> {
        job.tasks.values().map(|task| task.replica_count()).collect()
    }

    fn chain() -> JobSpec {
        let text = r#"{"name": "j", "tasks": {
            "last": {"each": {"from": "split"}, "matrix": {"K": ["1", "2"]}},
            "split": {"each": {"from": "list"}},
            "list": {"replicas": 2}}}"#;
        serde_json::from_str(text).unwrap()
    }

    fn written(by_replica: &[(u32, &str)]) -> BTreeMap<TaskIx, WrittenItems> {
        let mut items = WrittenItems::default();
        for (index, lines) in by_replica {
            items.add(*index, ItemList::parse(lines.as_bytes()).unwrap());
        }
        [(TaskIx(2), items)].into()
    }

    #[test]
    fn items_are_taken_in_the_order_of_replicas_once_all_have_written() {
        let mut job = chain();
        job.take_items(&mut written(&[(1, "c")]));
        assert!(job.tasks["split"].awaits_items());
        job.take_items(&mut written(&[(1, "c"), (0, "a\nb")]));
        assert_eq!(replica_counts(&job), [1, 3, 2]);
        assert_eq!(job.tasks["split"].item_label(2).unwrap(), "c");
        assert_eq!(json!(job), json!(chain()));
    }

    #[test]
    fn nothing_found_leaves_nothing_for_later_sources_to_find() {
        let mut job = chain();
        job.take_items(&mut written(&[(0, ""), (1, "")]));
        assert_eq!(replica_counts(&job), [0, 0, 2]);
    }

    #[test]
    fn a_task_has_the_items_of_the_one_it_follows_unless_it_names_its_own() {
        let mut job: JobSpec = from_value(json!({"name": "j", "tasks": {
            "a": {"after": {"b": "each"}},
            "b": {"after": {"c": "each"}},
            "c": {"each": ["x", "y"]},
            "d": {"after": {"c": "each"}, "each": ["p", "q"]},
        }}))
        .unwrap();
        job.inherit_replicas().unwrap();
        let labels: Vec<_> = job.tasks.values().map(|task| task.item_label(1).unwrap()).collect();
        assert_eq!(labels, ["y", "y", "y", "q"]);
    }
}
