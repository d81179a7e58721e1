//! A sorted set that allocates nothing until it has two items.

use std::{
    collections::BTreeSet,
    fmt,
    ops::{Bound, RangeBounds},
};

/// A sorted set for the many places that nearly always hold one item or none, such as the tasks of
/// a job. A `BTreeSet` allocates for eleven, and keeps that when it is emptied.
#[derive(Clone, Default)]
pub(crate) enum SmallSet<T> {
    #[default]
    Empty,
    One(T),
    /// There are at least two.
    #[expect(clippy::box_collection, reason = "the box halves the size of the other two cases")]
    Many(Box<BTreeSet<T>>),
}

impl<T: Ord + Copy> SmallSet<T> {
    pub fn insert(&mut self, item: T) {
        match self {
            Self::Empty => *self = Self::One(item),
            Self::One(one) if *one == item => {}
            Self::One(one) => *self = Self::Many(Box::new(BTreeSet::from([*one, item]))),
            Self::Many(many) => drop(many.insert(item)),
        }
    }

    pub fn remove(&mut self, item: &T) {
        match self {
            Self::One(one) if one == item => *self = Self::Empty,
            Self::Empty | Self::One(_) => {}
            Self::Many(many) => {
                many.remove(item);
                if let (1, Some(&last)) = (many.len(), many.first()) {
                    *self = Self::One(last);
                }
            }
        }
    }

    pub fn first(&self) -> Option<T> {
        match self {
            Self::Empty => None,
            Self::One(one) => Some(*one),
            Self::Many(many) => many.first().copied(),
        }
    }

    pub fn contains(&self, item: &T) -> bool {
        self.first_from(Bound::Included(*item)) == Some(*item)
    }

    pub fn first_from(&self, from: Bound<T>) -> Option<T> {
        let range = (from, Bound::Unbounded);
        match self {
            Self::Empty => None,
            Self::One(one) => range.contains(one).then_some(*one),
            Self::Many(many) => many.range(range).next().copied(),
        }
    }

    pub fn pop_first(&mut self) -> Option<T> {
        let first = self.first()?;
        self.remove(&first);
        Some(first)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        let (one, many) = match self {
            Self::Empty => (None, None),
            Self::One(one) => (Some(one), None),
            Self::Many(many) => (None, Some(&**many)),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::One(_) => 1,
            Self::Many(many) => many.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }
}

impl<T: Ord + Copy> FromIterator<T> for SmallSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut set = Self::Empty;
        for item in items {
            set.insert(item);
        }
        set
    }
}

impl<T: Ord + Copy> PartialEq for SmallSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<T: fmt::Debug> fmt::Debug for SmallSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("{}"),
            Self::One(one) => f.debug_set().entry(one).finish(),
            Self::Many(many) => many.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_sorted_as_it_grows_and_gives_its_memory_back_as_it_shrinks() {
        let mut set: SmallSet<u32> = [3, 3, 1, 2].into_iter().collect();
        assert_eq!(set.first_from(Bound::Excluded(1)), Some(2));
        assert_eq!([set.pop_first(), set.pop_first()], [Some(1), Some(2)]);
        assert!(matches!(set, SmallSet::One(3)));
        assert_eq!(set.first_from(Bound::Excluded(3)), None);
        set.remove(&2);
        assert_eq!([set.pop_first(), set.pop_first()], [Some(3), None]);
    }
}
