//! Sets of replica indexes.

use std::{
    fmt,
    ops::{Range, RangeInclusive},
    str::FromStr,
};

use utoipa::ToSchema;

use crate::{BadValue, values::text::as_text};

/// Replica indexes, such as `0,2-4`. The ranges rise, and do not overlap.
#[derive(Debug, Clone, PartialEq, Eq, ToSchema)]
#[schema(value_type = String, example = "0,2-4")]
pub struct Indexes(Vec<RangeInclusive<u32>>);

impl Indexes {
    pub fn only(index: u32) -> Self {
        Self(vec![index..=index])
    }

    /// Reads a list whose ranges may come in any order, and may overlap.
    pub fn parse_unordered(text: &str) -> Result<Self, BadValue> {
        let Some(mut ranges) = text.split(',').map(parse_range).collect::<Option<Vec<_>>>() else {
            return Err(BadValue(format!(
                "{text:?} is not a replica's index, or a list of them such as `3,10-19`"
            )));
        };
        ranges.sort_by_key(|range| *range.start());
        let mut merged: Vec<RangeInclusive<u32>> = Vec::new();
        for range in ranges {
            match merged.last_mut() {
                Some(last) if range.start() <= last.end() => {
                    *last = *last.start()..=*last.end().max(range.end());
                }
                _ => merged.push(range),
            }
        }
        Ok(Self(merged))
    }

    pub fn count(&self) -> u64 {
        self.count_below(u64::MAX)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.0.iter().cloned().flatten()
    }

    /// The stretches of these indexes that lie within `bounds`.
    pub fn within(&self, bounds: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        let first = self.0.partition_point(|range| *range.end() < bounds.start);
        let cut = self.0[first..].iter().map(move |range| {
            bounds.start.max(*range.start())..bounds.end.min(range.end().saturating_add(1))
        });
        cut.take_while(|range| !range.is_empty())
    }

    pub fn contains(&self, index: u32) -> bool {
        let candidate = self.0.partition_point(|range| *range.end() < index);
        self.0.get(candidate).is_some_and(|range| range.contains(&index))
    }

    pub fn first(&self) -> u32 {
        self.0.first().map_or(0, |range| *range.start())
    }

    pub fn last(&self) -> u32 {
        self.0.last().map_or(0, |range| *range.end())
    }

    /// How many of the indexes are less than `end`.
    pub(crate) fn count_below(&self, end: u64) -> u64 {
        let length = |range: &RangeInclusive<u32>| {
            (u64::from(*range.end()) + 1).min(end).saturating_sub(u64::from(*range.start()))
        };
        self.0.iter().map(length).sum()
    }
}

fn parse_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
    (!range.is_empty()).then_some(range)
}

impl FromStr for Indexes {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text.split(',').map(parse_range).collect::<Option<Vec<_>>>() {
            Some(ranges) if ranges.is_sorted_by(|low, high| low.end() < high.start()) => {
                Ok(Self(ranges))
            }
            _ => {
                Err(BadValue(format!("{text:?} is not a rising list of indexes, such as `0,2-4`")))
            }
        }
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, range) in self.0.iter().enumerate() {
            if position > 0 {
                f.write_str(",")?;
            }
            write!(f, "{}", range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

as_text!(Indexes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_rising_ranges() {
        let indexes: Indexes = "0, 2-4,9".parse().unwrap();
        let contained: Vec<_> = (0..11).filter(|index| indexes.contains(*index)).collect();
        assert_eq!(contained, [0, 2, 3, 4, 9]);
        assert_eq!(indexes.count_below(4), 3);
        assert_eq!(indexes.to_string(), "0,2-4,9");
        for text in ["", "2,1", "1-3,3", "4-2", "-1", "a"] {
            assert!(text.parse::<Indexes>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn ranges_in_any_order_are_merged_and_can_be_cut() {
        let indexes = Indexes::parse_unordered("10-19,3,12-14,18-21,3").unwrap();
        assert_eq!((indexes.to_string().as_str(), indexes.count()), ("3,10-21", 13));
        assert_eq!(Vec::from_iter(indexes.within(3..12)), [3..4, 10..12]);
        assert_eq!(indexes.within(4..10).next(), None);
    }
}
