//! Sets of replica indexes.

use std::{fmt, ops::RangeInclusive, str::FromStr};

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

    pub fn contains(&self, index: u32) -> bool {
        let candidate = self.0.partition_point(|range| *range.end() < index);
        self.0.get(candidate).is_some_and(|range| range.contains(&index))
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
}
