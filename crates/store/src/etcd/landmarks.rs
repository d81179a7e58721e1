//! Keys that are known to cut large ranges into small ones.
//!
//! They are hints: any set of them, however stale, gives the same results.

use std::{collections::BTreeSet, ops::Bound::Excluded, sync::Mutex};

use super::{lock, wire::Span};
use crate::Order;

/// Enough for a walk over some millions of keys. Then they are found anew.
const CAPACITY: usize = 1 << 14;

#[derive(Debug, Default)]
pub struct Landmarks(Mutex<BTreeSet<Vec<u8>>>);

impl Landmarks {
    /// From the end of `span` that `order` names, up to the nearest landmark.
    pub fn first_window(&self, (from, to): &Span, order: Order) -> Span {
        let landmarks = lock(&self.0);
        let mut within = landmarks.range::<Vec<u8>, _>((Excluded(from), Excluded(to)));
        match order {
            Order::Ascending => (from.clone(), within.next().unwrap_or(to).clone()),
            Order::Descending => (within.next_back().unwrap_or(from).clone(), to.clone()),
        }
    }

    pub fn add(&self, key: Vec<u8>) {
        let mut landmarks = lock(&self.0);
        if landmarks.len() == CAPACITY {
            landmarks.clear();
        }
        landmarks.insert(key);
    }

    pub fn remove(&self, key: &[u8]) {
        lock(&self.0).remove(key);
    }
}

/// About halfway from `low` to `high`, both read as fractions in base 256. `None` if they differ
/// only by trailing zeros.
pub fn midpoint(low: &[u8], high: &[u8]) -> Option<Vec<u8>> {
    let digit = |key: &[u8], place: usize| u16::from(key.get(place).copied().unwrap_or(0));
    let places = low.len().max(high.len()) + 1;
    let (mut sum, mut carry) = (vec![0; places], 0);
    for place in (0..places).rev() {
        let total = digit(low, place) + digit(high, place) + carry;
        (sum[place], carry) = (total & 0xff, total >> 8);
    }
    let mut half = Vec::with_capacity(places);
    for digit in sum {
        half.push(((carry << 8 | digit) >> 1) as u8);
        carry = digit & 1;
    }
    while half.pop_if(|digit| *digit == 0).is_some() {}
    (low < half.as_slice() && half.as_slice() < high).then_some(half)
}
