//! Scans whose cost follows what they return.
//!
//! Whatever the limit, etcd walks its index over the whole range, to count it. To descend, it
//! also loads every value there and sorts them. So a scan asks for one small window at a time.
//! It finds windows by bisection, and keeps their edges as split points for the scans to come.

use super::{
    error::EtcdError,
    layout::Layout,
    split_points::{SplitPoints, midpoint},
    wire::{KeyRange, Range, RangeReply},
};
use crate::{Entry, Order};

/// The most keys that etcd should count, or load, for one page.
const KEYS_TO_COUNT: usize = 4096;
const KEYS_TO_LOAD: usize = 256;
/// A window with fewer keys is not worth a request of its own.
const SPARSE: usize = 16;
/// Bisection gives up on keys that are this hard to tell apart, and leaves the work to etcd.
const MAX_PROBES: usize = 1024;

const FIRST_PAGE: usize = 64;
const MAX_PAGE: usize = 1024;
/// Older gateways pass on no more than 4 MiB.
const PAGE_BYTES: usize = 2 << 20;

/// Gets and scans over a way to `read` ranges, which must see the same data every time.
pub struct View<'a, F> {
    pub layout: &'a Layout,
    pub split_points: &'a SplitPoints,
    pub read: F,
}

impl<F: Fn(Range) -> Result<RangeReply, EtcdError>> View<'_, F> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, EtcdError> {
        Ok((self.read)(Range::key(self.layout.data(key)))?.first().map(|entry| entry.value.0))
    }

    pub fn scan(
        &self,
        from: &[u8],
        to: &[u8],
        order: Order,
        limit: usize,
    ) -> Result<Vec<Entry>, EtcdError> {
        let mut rest = (self.layout.data(from), self.layout.data(to));
        let mut entries = Vec::new();
        let mut page_size = FIRST_PAGE;
        // The split point at which this window starts, if the last window ended at one.
        let mut crossed = None;
        while entries.len() < limit && rest.0 < rest.1 {
            let wanted = page_size.min(limit - entries.len());
            let (window, page) = match self.page(&rest, order, wanted) {
                Err(EtcdError::TooLarge) if wanted > 1 => {
                    page_size = wanted.div_ceil(16);
                    continue;
                }
                outcome => outcome?,
            };
            if let Some(split_point) = crossed.take()
                && page.count() < SPARSE
            {
                self.split_points.remove(Vec::as_slice(&split_point));
            }
            let window_has_more = page.count() > page.kvs.len();
            let last = if window_has_more { page.kvs.last() } else { None };
            match (last, order) {
                (Some(last), Order::Ascending) => rest.0 = [&last.key.0[..], &[0]].concat(),
                (Some(last), Order::Descending) => rest.1 = last.key.0.clone(),
                (None, Order::Ascending) => rest.0 = crossed.insert(window.1).clone(),
                (None, Order::Descending) => rest.1 = crossed.insert(window.0).clone(),
            }
            let bytes: usize =
                page.kvs.iter().map(|entry| entry.key.0.len() + entry.value.0.len()).sum();
            if let Some(fitting) = (PAGE_BYTES * page.kvs.len()).checked_div(bytes) {
                page_size = fitting.clamp(1, MAX_PAGE.min(page_size * 4));
            }
            let found = page.kvs.into_iter();
            entries.extend(found.map(|entry| (self.layout.strip(&entry.key.0), entry.value.0)));
        }
        Ok(entries)
    }

    /// The first window of `range`, and its first entries.
    fn page(
        &self,
        range: &KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<(KeyRange, RangeReply), EtcdError> {
        let mut window = self.split_points.first_window(range, order);
        if order == Order::Ascending {
            let page = (self.read)(Range::page(window.clone(), order, limit))?;
            self.narrow(window.clone(), &page, order, KEYS_TO_COUNT)?;
            return Ok((window, page));
        }
        let probe = (self.read)(Range::probe(window.clone()))?;
        if probe.count() == 0 {
            return Ok((window, probe));
        }
        window.0 = self.narrow(window.clone(), &probe, order, KEYS_TO_LOAD)?;
        Ok((window.clone(), (self.read)(Range::page(window, order, limit))?))
    }

    /// Leaves split points until the first window of a range has at most `most` keys, and returns
    /// where that window starts. `found` has the range's count and its lowest key.
    fn narrow(
        &self,
        (mut from, mut to): KeyRange,
        found: &RangeReply,
        order: Order,
        most: usize,
    ) -> Result<Vec<u8>, EtcdError> {
        let Some(lowest) = found.kvs.first() else { return Ok(from) };
        // The window has `count` keys, all of them in `lowest..to`.
        let mut lowest = lowest.key.0.clone();
        let mut count = found.count();
        for _ in 0..MAX_PROBES {
            if count <= most {
                break;
            }
            let Some(middle) = midpoint(&lowest, &to) else { break };
            let upper = (self.read)(Range::probe((middle.clone(), to.clone())))?;
            let upper_count = upper.count();
            let Some(cut) = upper.first().map(|entry| entry.key.0) else {
                to = middle;
                continue;
            };
            self.split_points.add(cut.clone());
            match order {
                Order::Ascending => {
                    to = middle;
                    count = count.saturating_sub(upper_count);
                }
                Order::Descending => {
                    from = cut.clone();
                    lowest = cut;
                    count = upper_count;
                }
            }
        }
        Ok(from)
    }
}
