//! What attempts have written to `$GANGER_ITEMS`.

use std::collections::{BTreeMap, BTreeSet};

use ganger_core::{AttemptId, Report};
use ganger_spec::ItemList;

use super::Engine;

/// The attempts' files, which outlast their nodes. An attempt that has none has written nothing.
#[derive(Default)]
pub struct Items {
    pub files: BTreeMap<AttemptId, Vec<u8>>,
    /// The attempts whose items were asked for, until they are forgotten.
    pub(super) asked: BTreeSet<AttemptId>,
}

impl Engine {
    pub(super) fn read_items(&mut self, attempt: AttemptId) {
        self.items.asked.insert(attempt);
        let file = self.items.files.get(&attempt).map_or(&[][..], Vec::as_slice);
        let items = ItemList::parse(file).map_err(|fault| fault.0);
        self.reports.push(Report::ItemsRead(attempt, items));
    }
}
