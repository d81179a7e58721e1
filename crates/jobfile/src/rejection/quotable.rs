//! Which parts of a file a message may quote.

use std::ops::Range;

/// The parts of a file that are known to hold no Secret, as ranges of byte offsets.
///
/// Messages end up in CI logs, so nothing is quotable until it has been [allowed](Self::allow). A
/// problem elsewhere has its line and column, but not the line's text.
#[derive(Default)]
pub(crate) struct Quotable(Vec<Range<usize>>);

impl Quotable {
    /// Allows the lines that start in `range`, which must lie after all that is allowed so far.
    pub fn allow(&mut self, range: Range<usize>) {
        self.0.push(range);
    }

    pub(super) fn has_line_at(&self, start: usize) -> bool {
        let candidate = self.0.partition_point(|range| range.end <= start);
        self.0.get(candidate).is_some_and(|range| range.contains(&start))
    }
}
