//! Sets of things that have changed. One thing is mostly changed several times in a row, so both
//! make that case free.

use std::collections::BTreeSet;

/// The things that a step has changed, to be read once at its end.
#[derive(Debug)]
pub(crate) struct Changed<T>(Vec<T>);

impl<T> Default for Changed<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Ord + Copy> Changed<T> {
    pub fn insert(&mut self, item: T) {
        if self.0.last() != Some(&item) {
            self.0.push(item);
        }
    }

    /// Each of them once, in order.
    pub fn sorted(&mut self) -> &[T] {
        self.0.sort_unstable();
        self.0.dedup();
        &self.0
    }

    /// Like [`sorted`](Self::sorted), and empties the set.
    pub fn take(&mut self) -> Vec<T> {
        self.sorted();
        std::mem::take(&mut self.0)
    }
}

/// The things that have yet to be worked on, the lowest first. Working on one may add others.
#[derive(Debug, Default)]
pub(crate) struct WorkList<T> {
    /// The one that was added last. It may be among the others too.
    latest: Option<T>,
    others: BTreeSet<T>,
}

impl<T: Ord + Copy> WorkList<T> {
    pub fn insert(&mut self, item: T) {
        if let Some(earlier) = self.latest.replace(item)
            && earlier != item
        {
            self.others.insert(earlier);
        }
    }

    pub fn remove(&mut self, item: &T) {
        self.latest.take_if(|latest| latest == item);
        self.others.remove(item);
    }

    pub fn first(&self) -> Option<T> {
        self.latest.into_iter().chain(self.others.first().copied()).min()
    }
}

impl<'a, T: Ord + Copy> Extend<&'a T> for WorkList<T> {
    fn extend<I: IntoIterator<Item = &'a T>>(&mut self, items: I) {
        self.others.extend(items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_item_comes_out_once_and_in_order() {
        let mut changed = Changed::default();
        let mut work = WorkList::default();
        for item in [2, 2, 3, 1, 3] {
            changed.insert(item);
            work.insert(item);
        }
        assert_eq!(changed.take(), [1, 2, 3]);
        for item in [1, 2, 3] {
            assert_eq!(work.first(), Some(item));
            work.remove(&item);
        }
        assert_eq!(work.first(), None);
    }
}
