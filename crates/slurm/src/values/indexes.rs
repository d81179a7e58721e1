//! The indexes of an array.

use std::{collections::BTreeSet, num::NonZeroU32};

use super::number;

/// The most elements of one array, since each is a job and all are submitted together.
pub const MOST_ELEMENTS: usize = ganger_spec::limits::JOBS;

/// What `--array` asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ArraySpec {
    /// The indexes, in rising order. There is at least one.
    pub indexes: Vec<u32>,
    /// The most elements that may run at once.
    pub throttle: Option<NonZeroU32>,
}

impl ArraySpec {
    /// Reads ranges, and any `%LIMIT` after them.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace(['[', ']'], "");
        let (ranges, throttle) = match text.split_once('%') {
            Some((ranges, limit)) => (ranges, NonZeroU32::new(number(limit)?)),
            None => (text.as_str(), None),
        };
        Some(Self { indexes: parse_indexes(ranges)?.into_iter().collect(), throttle })
    }

    /// The distance between the indexes, if that is even, and otherwise 1.
    pub fn step(&self) -> u32 {
        even_step(&self.indexes).unwrap_or(1)
    }
}

/// Reads a list of `N`, `N-M` and `N-M:STEP`, of at most [`MOST_ELEMENTS`] indexes.
pub fn parse_indexes(text: &str) -> Option<BTreeSet<u32>> {
    let mut indexes = BTreeSet::new();
    for item in text.split(',') {
        let (range, step) = item.trim().split_once(':').unwrap_or((item.trim(), "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (number(first)?, number(last)?);
        let step: NonZeroU32 = number(step)?;
        indexes.extend((first..=last).step_by(step.get() as usize).take(MOST_ELEMENTS + 1));
        if first > last || indexes.len() > MOST_ELEMENTS {
            return None;
        }
    }
    Some(indexes)
}

/// Prints rising indexes as ranges, which [`parse_indexes`] reads back.
pub fn format_indexes(indexes: &[u32]) -> String {
    let ranges = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

fn even_step(indexes: &[u32]) -> Option<u32> {
    let mut steps = indexes.windows(2).map(|pair| pair[1] - pair[0]);
    let first = steps.next()?;
    steps.all(|step| step == first).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_have_steps_and_a_throttle() {
        let array = ArraySpec::parse("[0-15:4]%2").unwrap();
        assert_eq!((array.step(), array.throttle), (4, NonZeroU32::new(2)));
        assert_eq!(array.indexes, [0, 4, 8, 12]);
        assert_eq!(format_indexes(&ArraySpec::parse("9,1,3,8-9,2").unwrap().indexes), "1-3,8-9");
    }

    #[test]
    fn what_is_no_range_or_too_long_is_refused() {
        for text in ["", "a", "3-1", "1-", "1-4:0", "1,,2", "1-4%x", "0-10000", "0-4000000000"] {
            assert_eq!(ArraySpec::parse(text), None, "{text}");
        }
    }
}
