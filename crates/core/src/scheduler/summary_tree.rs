//! A sorted map that can sum up a stretch of its values without looking at each.

use std::cell::OnceCell;

/// The most entries in a leaf, and the most children of a branch.
const WIDTH: usize = 32;

/// A value of which many can be summed up in one.
pub(super) trait Summarize {
    type Summary: Clone + std::fmt::Debug;

    fn summary(&self) -> Self::Summary;
    fn merge(summary: &mut Self::Summary, other: &Self::Summary);
}

/// Says whether anything that has this summary may be of interest.
pub(super) type Filter<'a, S> = &'a dyn Fn(&S) -> bool;

/// A B-tree in which each node remembers the summary of all that is below it.
///
/// A summary is worked out when it is first needed, and dropped when something below it changes, so
/// a tree that nobody asks costs no more than a plain one.
#[derive(Debug)]
pub(super) struct SummaryTree<K, V: Summarize> {
    /// A leaf's keys. In a branch, each but the first is a key below which that child has none.
    keys: Vec<K>,
    content: Content<K, V>,
    summary: OnceCell<Option<Box<V::Summary>>>,
}

#[derive(Debug)]
enum Content<K, V: Summarize> {
    Values(Vec<V>),
    Children(Vec<SummaryTree<K, V>>),
}

impl<K, V: Summarize> Default for SummaryTree<K, V> {
    fn default() -> Self {
        Self { keys: Vec::new(), content: Content::Values(Vec::new()), summary: OnceCell::new() }
    }
}

/// The position of the child in which the key belongs.
fn child_for<K: Ord>(keys: &[K], key: &K) -> usize {
    keys[1..].partition_point(|least| least <= key)
}

impl<K: Ord + Copy, V: Summarize> SummaryTree<K, V> {
    /// Adds an entry, or replaces the key's value.
    pub fn insert(&mut self, key: K, value: V) {
        if let Some(right) = self.insert_below(key, value) {
            let left = std::mem::take(self);
            self.keys = vec![left.keys[0], right.keys[0]];
            self.content = Content::Children(vec![left, right]);
        }
    }

    /// Returns the node's upper half, if it had to be split.
    fn insert_below(&mut self, key: K, value: V) -> Option<Self> {
        self.summary.take();
        match &mut self.content {
            Content::Values(values) => match self.keys.binary_search(&key) {
                Ok(at) => values[at] = value,
                Err(at) => {
                    self.keys.insert(at, key);
                    values.insert(at, value);
                }
            },
            Content::Children(children) => {
                let at = child_for(&self.keys, &key);
                let right = children[at].insert_below(key, value)?;
                self.keys.insert(at + 1, right.keys[0]);
                children.insert(at + 1, right);
            }
        }
        (self.keys.len() == WIDTH).then(|| self.split())
    }

    fn split(&mut self) -> Self {
        // Keys mostly arrive in order, so the lower half is unlikely to grow again.
        fn upper_half<T>(items: &mut Vec<T>) -> Vec<T> {
            let upper = items.split_off(WIDTH / 2);
            items.shrink_to_fit();
            upper
        }
        let content = match &mut self.content {
            Content::Values(values) => Content::Values(upper_half(values)),
            Content::Children(children) => Content::Children(upper_half(children)),
        };
        Self { keys: upper_half(&mut self.keys), content, summary: OnceCell::new() }
    }

    pub fn remove(&mut self, key: &K) {
        self.remove_below(key);
        while let Content::Children(children) = &mut self.content
            && children.len() <= 1
        {
            *self = children.pop().unwrap_or_default();
        }
    }

    fn remove_below(&mut self, key: &K) {
        self.summary.take();
        match &mut self.content {
            Content::Values(values) => {
                if let Ok(at) = self.keys.binary_search(key) {
                    self.keys.remove(at);
                    values.remove(at);
                }
            }
            Content::Children(children) => {
                let at = child_for(&self.keys, key);
                children[at].remove_below(key);
                let left = children[at].keys.len();
                if left == 0 {
                    self.keys.remove(at);
                    children.remove(at);
                } else if at > 0 && children[at - 1].keys.len() + left <= WIDTH / 2 {
                    let right = children.remove(at);
                    children[at - 1].absorb(self.keys.remove(at), right);
                }
            }
        }
    }

    /// Takes in the next sibling, which has no key below `least`.
    fn absorb(&mut self, least: K, mut right: Self) {
        self.summary.take();
        match (&mut self.content, right.content) {
            (Content::Values(values), Content::Values(more)) => values.extend(more),
            (Content::Children(children), Content::Children(more)) => {
                right.keys[0] = least;
                children.extend(more);
            }
            _ => unreachable!("siblings are of one height"),
        }
        self.keys.extend(right.keys);
    }

    fn summary(&self) -> Option<&V::Summary> {
        self.summary.get_or_init(|| self.sum_while(&|_| true).map(Box::new)).as_deref()
    }

    /// The summary of the entries for which `is_wanted` holds. They must be the first ones.
    pub fn sum_while(&self, is_wanted: &dyn Fn(&K) -> bool) -> Option<V::Summary> {
        let merged = |mut sum, part: &V::Summary| {
            V::merge(&mut sum, part);
            sum
        };
        match &self.content {
            Content::Values(values) => {
                let wanted = &values[..self.keys.partition_point(is_wanted)];
                wanted.iter().map(V::summary).reduce(|sum, part| merged(sum, &part))
            }
            Content::Children(children) => {
                let last = self.keys[1..].partition_point(is_wanted);
                let mut sum = children[last].sum_while(is_wanted);
                for whole in children[..last].iter().filter_map(Self::summary) {
                    sum = Some(sum.map_or_else(|| whole.clone(), |sum| merged(sum, whole)));
                }
                sum
            }
        }
    }

    /// Offers `take` the entries after `after` in order, until it returns false. Those are left
    /// out that lie in a stretch whose summary `may_matter` turns down. Returns whether it came to
    /// the end.
    pub fn search(
        &self,
        after: Option<&K>,
        may_matter: Option<Filter<V::Summary>>,
        take: &mut dyn FnMut(&K, &V) -> bool,
    ) -> bool {
        if may_matter.is_some_and(|may_matter| !self.summary().is_some_and(may_matter)) {
            return true;
        }
        match &self.content {
            Content::Values(values) => {
                let first = self.keys.partition_point(|key| Some(key) <= after);
                self.keys.iter().zip(values).skip(first).all(|(key, value)| take(key, value))
            }
            Content::Children(children) => {
                let first = after.map_or(0, |after| child_for(&self.keys, after));
                children[first..].iter().all(|child| child.search(after, may_matter, take))
            }
        }
    }

    pub fn entries(&self) -> Vec<(K, V)>
    where
        V: Clone,
    {
        let mut entries = Vec::new();
        self.search(None, None, &mut |key, value| {
            entries.push((*key, value.clone()));
            true
        });
        entries
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, collections::BTreeMap};

    use super::*;

    impl Summarize for u64 {
        type Summary = u64;

        fn summary(&self) -> u64 {
            *self
        }

        fn merge(summary: &mut u64, other: &u64) {
            *summary += other;
        }
    }

    #[test]
    fn it_agrees_with_a_plain_map_as_it_grows_and_shrinks() {
        let mut tree = SummaryTree::default();
        let mut plain = BTreeMap::new();
        let mut random = 1_u64;
        for round in 0..24_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = (random >> 33) % 2000;
            let is_growing = round / 6000 % 2 == 0;
            if is_growing || round % 16 == 0 {
                tree.insert(key, round);
                plain.insert(key, round);
            } else {
                tree.remove(&key);
                plain.remove(&key);
            }
            if round % 37 == 0 {
                let sum: u64 = plain.range(..key).map(|(_, value)| value).sum();
                assert_eq!(tree.sum_while(&|other| *other < key).unwrap_or(0), sum);
                assert_eq!(tree.entries(), Vec::from_iter(plain.clone()));
            }
        }
    }

    #[test]
    fn a_search_passes_over_stretches_that_do_not_matter() {
        let mut tree = SummaryTree::default();
        for key in 0..10_000 {
            tree.insert(key, u64::from(key == 20 || key == 9000));
        }
        let looks = Cell::new(0);
        let matters = |sum: &u64| {
            looks.set(looks.get() + 1);
            *sum > 0
        };
        let mut found = Vec::new();
        tree.search(Some(&20), Some(&matters), &mut |key, value| {
            found.extend(matters(value).then_some(*key));
            true
        });
        assert_eq!(found, [9000]);
        assert!(looks.get() < 200, "{} looks", looks.get());
    }
}
