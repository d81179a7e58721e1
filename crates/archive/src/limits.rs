//! How large an archive may be, and telling what made one too large.

use std::{cmp::Reverse, collections::BTreeMap, io, path::Path};

use ganger_spec::{Bytes, limits};

use crate::errors::invalid;

/// The most bytes in the path of an entry.
pub const LONGEST_PATH: usize = 1024;
const OFFENDERS_NAMED: usize = 5;

/// How much an archive may hold once it is unpacked.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The size of all files together.
    pub bytes: u64,
    /// The number of files, folders and links.
    pub entries: u64,
}

impl Limits {
    /// The limits of an archive that the server keeps.
    pub const STORED: Self = Self { bytes: limits::UNPACKED_BYTES, entries: limits::PACKED_FILES };
    pub const NONE: Self = Self { bytes: u64::MAX, entries: u64::MAX };

    /// Checks the sizes of all entries. The error names the places that hold the most.
    pub(crate) fn check<'a>(
        self,
        sizes: impl Iterator<Item = (&'a Path, u64)> + Clone,
    ) -> io::Result<()> {
        let bytes = sizes.clone().fold(0u64, |sum, (_, size)| sum.saturating_add(size));
        if sizes.clone().count() as u64 > self.entries {
            let most = offenders(sizes.map(|(path, _)| (path, 1)), |count| count.to_string());
            return Err(invalid(format!("{}; the most are in {most}", self.too_many())));
        }
        if bytes > self.bytes {
            return Err(invalid(format!("{}; {}", self.too_large(), largest(sizes))));
        }
        Ok(())
    }

    pub fn too_many(self) -> String {
        format!("there are more than {} files and folders", self.entries)
    }

    pub fn too_large(self) -> String {
        format!("the files take more than {}", Bytes(self.bytes))
    }
}

pub fn largest<'a>(sizes: impl Iterator<Item = (&'a Path, u64)>) -> String {
    format!("the largest are {}", offenders(sizes, |bytes| Bytes(bytes).rough().to_string()))
}

/// The heaviest parts of the top folder, each narrowed to the place that has nearly all of it.
fn offenders<'a>(
    weights: impl Iterator<Item = (&'a Path, u64)>,
    shown: impl Fn(u64) -> String,
) -> String {
    let mut totals = BTreeMap::<&Path, u64>::new();
    for (path, weight) in weights {
        for place in path.ancestors().filter(|place| !place.as_os_str().is_empty()) {
            let total = totals.entry(place).or_default();
            *total = total.saturating_add(weight);
        }
    }
    let mut tops: Vec<_> = totals.iter().filter(|(place, _)| place.iter().count() == 1).collect();
    tops.sort_by_key(|(_, total)| Reverse(**total));
    let named = tops.into_iter().take(OFFENDERS_NAMED).filter_map(|(top, whole)| {
        let within = totals.range(*top..).take_while(|(place, _)| place.starts_with(top));
        let (place, total) = within.filter(|(_, total)| **total >= whole - whole / 10).last()?;
        Some(format!("{place:?} ({})", shown(*total)))
    });
    named.collect::<Vec<_>>().join(", ")
}
