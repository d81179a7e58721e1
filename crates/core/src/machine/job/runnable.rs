//! The tasks of a job that lack only room.

use std::{cmp::Reverse, iter::successors, ops::Bound};

use ganger_spec::{Span, TaskIx};

use crate::{collections::SmallSet, plan::ShapeIx};

/// As in [`Plan::group`](crate::Plan::group): `None` for the helpers, and otherwise a shape.
type Group = Option<ShapeIx>;
type Entry = (Group, Reverse<Span>, TaskIx);

/// Runnable tasks by group, and in each group the one with the longest path first.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Runnable(SmallSet<Entry>);

impl Runnable {
    pub fn set(&mut self, group: Group, path: Span, task: TaskIx, is_runnable: bool) {
        let entry = (group, Reverse(path), task);
        if is_runnable {
            self.0.insert(entry);
        } else {
            self.0.remove(&entry);
        }
    }

    pub fn first(&self, group: Group) -> Option<TaskIx> {
        let (found, _, task) = self.first_from(group)?;
        (found == group).then_some(task)
    }

    pub fn has_several(&self, group: Group) -> bool {
        let second =
            self.first_from(group).and_then(|first| self.0.first_from(Bound::Excluded(first)));
        second.is_some_and(|(found, ..)| found == group)
    }

    /// The first task of each group, from this one on.
    pub fn firsts(&self, from: Group) -> impl Iterator<Item = TaskIx> {
        let next = |(group, ..): &Entry| {
            self.first_from(Some(group.map_or(ShapeIx::default(), |shape| ShapeIx(shape.0 + 1))))
        };
        successors(self.first_from(from), next).map(|(.., task)| task)
    }

    fn first_from(&self, group: Group) -> Option<Entry> {
        self.0.first_from(Bound::Included((group, Reverse(Span::micros(u64::MAX)), TaskIx(0))))
    }
}
