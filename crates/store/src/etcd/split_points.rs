//! Keys that are known to cut large ranges into small ones.
//!
//! Split points are hints: any set of them, however stale, gives the same results.

use std::{collections::BTreeSet, ops::Bound::Excluded, sync::Mutex};

use super::{lock::lock, wire::KeyRange};
use crate::Order;

/// How many split points are kept: enough for some millions of keys. Beyond that they are found
/// anew.
const CAPACITY: usize = 1 << 14;

/// The split points that earlier scans have found, shared by all readers of a store.
#[derive(Debug, Default)]
pub struct SplitPoints(Mutex<BTreeSet<Vec<u8>>>);

impl SplitPoints {
    /// The part of a range from the end that `order` names up to the nearest split point.
    pub fn first_window(&self, (from, to): &KeyRange, order: Order) -> KeyRange {
        let split_points = lock(&self.0);
        let mut within = split_points.range::<Vec<u8>, _>((Excluded(from), Excluded(to)));
        match order {
            Order::Ascending => (from.clone(), within.next().unwrap_or(to).clone()),
            Order::Descending => (within.next_back().unwrap_or(from).clone(), to.clone()),
        }
    }

    pub fn add(&self, key: Vec<u8>) {
        let mut split_points = lock(&self.0);
        if split_points.len() == CAPACITY {
            split_points.clear();
        }
        split_points.insert(key);
    }

    pub fn remove(&self, key: &[u8]) {
        lock(&self.0).remove(key);
    }
}

/// A key about halfway from `low` to `high`, both read as fractions in base 256. There is none if
/// they differ only by trailing zeros.
pub fn midpoint(low: &[u8], high: &[u8]) -> Option<Vec<u8>> {
    let digit = |key: &[u8], place: usize| u16::from(key.get(place).copied().unwrap_or(0));
    let places = low.len().max(high.len()) + 1;
    let mut sum = vec![0; places];
    let mut carry = 0;
    for place in (0..places).rev() {
        let total = digit(low, place) + digit(high, place) + carry;
        sum[place] = total & 0xff;
        carry = total >> 8;
    }
    let mut half = Vec::with_capacity(places);
    for digit in sum {
        half.push(((carry << 8 | digit) >> 1) as u8);
        carry = digit & 1;
    }
    while half.pop_if(|digit| *digit == 0).is_some() {}
    (low < half.as_slice() && half.as_slice() < high).then_some(half)
}
