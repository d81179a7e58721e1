//! Reads records straight from b-tree pages. A query stops at the first bad page; this goes on. The
//! format is described at <https://sqlite.org/fileformat2.html>.
//!
//! SQLite has a recovery extension, but it is not in the amalgamation that `rusqlite` builds.

use std::collections::BTreeSet;

use super::{
    database::PAGE_BYTES,
    pages::{Pages, u32_at},
    record,
};
use crate::Entry;

// A table without row ids is stored as an index, with records on interior pages too.
const INTERIOR: u8 = 0x02;
const LEAF: u8 = 0x0a;
// A table with row ids has records only on its leaves.
const ROW_ID_INTERIOR: u8 = 0x05;
const ROW_ID_LEAF: u8 = 0x0d;

const MAX_LOCAL_BYTES: usize = (PAGE_BYTES - 12) * 64 / 255 - 23;
const ROW_ID_MAX_LOCAL_BYTES: usize = PAGE_BYTES - 35;
const MIN_LOCAL_BYTES: usize = (PAGE_BYTES - 12) * 32 / 255 - 23;
const OVERFLOW_BYTES: usize = PAGE_BYTES - 4;
const FREE_LIST_AT: usize = 32;
const FREE_COUNT_AT: usize = 36;

/// A walk through the trees of a database, which visits no page twice however their links are
/// damaged.
pub struct Walk<'a> {
    pages: &'a Pages,
    seen: BTreeSet<u32>,
    /// Pages that are unreadable, or on which a damaged record begins.
    pub bad_pages: BTreeSet<u32>,
}

impl<'a> Walk<'a> {
    pub fn new(pages: &'a Pages) -> Self {
        Self { pages, seen: BTreeSet::new(), bad_pages: BTreeSet::new() }
    }

    /// Hands over every intact record that can be reached from `root`.
    pub fn tree(&mut self, root: u32, mut found: impl FnMut(Entry)) {
        let mut waiting = vec![root];
        while let Some(page) = waiting.pop() {
            if self.seen.insert(page) && self.node(page, &mut waiting, &mut found).is_none() {
                self.bad_pages.insert(page);
            }
        }
    }

    /// Hands over the records of pages that damage has cut off from their tree. Pages in `free`
    /// are passed over, since they hold what was deleted.
    pub fn orphans(&self, free: &BTreeSet<u32>, mut found: impl FnMut(Entry)) {
        for page in 2..=self.pages.count {
            if !self.seen.contains(&page) && !free.contains(&page) {
                self.node(page, &mut Vec::new(), &mut found);
            }
        }
    }

    /// Takes what it can from one page, and returns `None` if that was not everything.
    fn node(
        &self,
        page: u32,
        children: &mut Vec<u32>,
        found: &mut impl FnMut(Entry),
    ) -> Option<()> {
        let bytes = self.pages.read(page).ok()?;
        let kind = bytes[0];
        let (header_bytes, child_bytes) = match kind {
            INTERIOR | ROW_ID_INTERIOR => (12, 4),
            LEAF | ROW_ID_LEAF => (8, 0),
            _ => return None,
        };
        let mut follow = |at| {
            let child = u32_at(&bytes, at).filter(|child| (2..=self.pages.count).contains(child));
            children.extend(child);
            child.is_some()
        };
        let is_leaf = matches!(kind, LEAF | ROW_ID_LEAF);
        let mut is_whole = is_leaf || follow(8);
        let cells = usize::from(u16::from_be_bytes([bytes[3], bytes[4]]));
        for &pointer in bytes[header_bytes..].as_chunks().0.iter().take(cells) {
            let at = usize::from(u16::from_be_bytes(pointer));
            is_whole &= is_leaf || follow(at);
            if kind != ROW_ID_INTERIOR {
                let payload =
                    bytes.get(at + child_bytes..).and_then(|cell| self.payload(kind, cell));
                is_whole &= payload.and_then(|payload| parse_record(&payload, found)).is_some();
            }
        }
        is_whole.then_some(())
    }

    /// A cell's content, followed through its overflow pages.
    fn payload(&self, kind: u8, mut cell: &[u8]) -> Option<Vec<u8>> {
        let total = take_varint(&mut cell)?;
        let max_local = if kind == ROW_ID_LEAF {
            let _row_id = take_varint(&mut cell)?;
            ROW_ID_MAX_LOCAL_BYTES
        } else {
            MAX_LOCAL_BYTES
        };
        if total <= max_local {
            return Some(cell.get(..total)?.to_vec());
        }
        if total / PAGE_BYTES > self.pages.count as usize {
            return None;
        }
        let filling = MIN_LOCAL_BYTES + (total - MIN_LOCAL_BYTES) % OVERFLOW_BYTES;
        let local = if filling <= max_local { filling } else { MIN_LOCAL_BYTES };
        let mut payload = cell.get(..local)?.to_vec();
        let mut next = u32_at(cell, local)?;
        while payload.len() < total {
            let overflow = self.pages.read(next).ok()?;
            next = u32_at(&overflow, 0)?;
            payload.extend(&overflow[4..]);
        }
        payload.truncate(total);
        Some(payload)
    }
}

/// The pages that are not in use, or `None` if their list is damaged.
pub fn free_pages(pages: &Pages) -> Option<BTreeSet<u32>> {
    pages.format()?;
    let header = pages.read(1).ok()?;
    let mut free = BTreeSet::new();
    let mut trunk = u32_at(&header, FREE_LIST_AT)?;
    while trunk != 0 && free.insert(trunk) {
        let bytes = pages.read(trunk).ok()?;
        let leaves = bytes[8..].as_chunks().0.iter().take(u32_at(&bytes, 4)? as usize);
        free.extend(leaves.map(|&leaf| u32::from_be_bytes(leaf)));
        trunk = u32_at(&bytes, 0)?;
    }
    (free.len() == u32_at(&header, FREE_COUNT_AT)? as usize).then_some(free)
}

/// Hands over the key and value of a row, or returns `None` if it is damaged. A row is the header's
/// size, a type for each column, then their bytes.
fn parse_record(payload: &[u8], found: &mut impl FnMut(Entry)) -> Option<()> {
    let mut header = payload;
    let body = payload.get(take_varint(&mut header)?..)?;
    let key_type = take_varint(&mut header)?;
    let (key, value) = body.split_at_checked(key_type.checked_sub(12)? / 2)?;
    match (take_varint(&mut header)?, value.len()) {
        // An integer of some width: the id of a large record, whose own row has its key too.
        (9, 0) | (1, 1) | (2, 2) | (3, 3) | (4, 4) | (5, 6) | (6, 8) => {}
        _ => found((key.to_vec(), record::unseal(key, value)?.to_vec())),
    }
    Some(())
}

/// Takes a variable-length integer off the front. Eight bytes are enough for any size or row id
/// that this store writes.
fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = bytes.split_off_first()?;
        value = value << 7 | usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}
