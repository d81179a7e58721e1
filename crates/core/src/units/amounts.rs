//! Amounts of several resources at once.

use std::fmt;

use ganger_spec::{Bytes, Milli, Name, Resources};
use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

/// A kind of resource. Memory is counted in bytes, and everything else in thousandths.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Cpu,
    Memory,
    /// All of a node's GPUs together.
    Gpu,
    /// One GPU, by its position on the node.
    Device(u16),
    Named(Name),
}

impl Dimension {
    /// An amount of this resource in words: `2 cpu`, `4Gi memory`.
    pub fn describe(&self, amount: u64) -> String {
        format!("{} {self}", self.number(amount))
    }

    pub fn number(&self, amount: u64) -> String {
        match self {
            Self::Memory => Bytes(amount).rough(),
            _ => Milli(amount).to_string(),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Memory => f.write_str("memory"),
            Self::Gpu | Self::Device(_) => f.write_str("gpu"),
            Self::Named(name) => name.fmt(f),
        }
    }
}

/// An amount of each of several resources.
///
/// The three that nearly all work asks for have fields of their own, so that the usual sums and
/// comparisons follow no pointer. Amounts are stored as a list of those that are not zero.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(from = "Vec<(Dimension, u64)>")]
pub struct Amounts {
    /// In the order of [`COMMON`].
    common: [u64; 3],
    /// Sorted by dimension, and none is zero, so equal amounts compare equal.
    others: ThinVec<(Dimension, u64)>,
}

static COMMON: [Dimension; 3] = [Dimension::Cpu, Dimension::Memory, Dimension::Gpu];

impl Dimension {
    fn position_in_common(&self) -> Option<usize> {
        match self {
            Self::Cpu => Some(0),
            Self::Memory => Some(1),
            Self::Gpu => Some(2),
            Self::Device(_) | Self::Named(_) => None,
        }
    }
}

/// Compares two fractions, each a part and a whole, without the cost of dividing.
fn is_larger(one: (u64, u64), other: (u64, u64)) -> bool {
    u128::from(one.0) * u128::from(other.1) > u128::from(other.0) * u128::from(one.1)
}

impl Amounts {
    /// A share of one, in the unit that shares are counted in.
    pub(crate) const WHOLE: u64 = 1 << 40;

    pub(crate) fn share(part: u64, whole: u64) -> u64 {
        (u128::from(part) * u128::from(Self::WHOLE) / u128::from(whole.max(1))).min(u64::MAX.into())
            as u64
    }

    /// The largest share that these amounts take of any resource that `total` has.
    pub(crate) fn dominant_share(&self, total: &Self) -> u64 {
        let mut largest = (0, 1);
        let mut consider = |part, whole| {
            if whole > 0 && is_larger((part, whole), largest) {
                largest = (part, whole);
            }
        };
        for (part, whole) in self.common.into_iter().zip(total.common) {
            consider(part, whole);
        }
        for (dimension, part) in &self.others {
            consider(*part, total.get(dimension));
        }
        Self::share(largest.0, largest.1)
    }

    /// The resource of which these amounts take the largest share. One that `total` lacks counts
    /// as the scarcest.
    pub(crate) fn scarcest(&self, total: &Self) -> &Dimension {
        let mut scarcest = &Dimension::Cpu;
        let mut largest = (0, 1);
        for (dimension, part) in self.countable() {
            let share = (part, total.get(dimension).max(1));
            if !is_larger(largest, share) {
                scarcest = dimension;
                largest = share;
            }
        }
        scarcest
    }

    /// The dominant share, as a fraction of 1.
    pub(crate) fn dominant_fraction(&self, total: &Self) -> f64 {
        self.dominant_share(total) as f64 / Self::WHOLE as f64
    }

    /// Every entry but those of single devices, which mean nothing apart from their node.
    pub fn countable(&self) -> impl Iterator<Item = (&Dimension, u64)> {
        self.iter().filter(|(dimension, _)| !matches!(dimension, Dimension::Device(_)))
    }

    /// These amounts without those of single devices, for adding up over several nodes.
    pub(crate) fn without_devices(&self) -> Self {
        self.countable().map(|(dimension, amount)| (dimension.clone(), amount)).collect()
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        let mut sum = self.clone();
        sum.add(other);
        sum
    }

    pub(crate) fn times(&self, count: u32) -> Self {
        let mut product = self.clone();
        product.combine(self, |amount, _| amount.saturating_mul(count.into()));
        product
    }

    /// Makes each amount at most the other's.
    pub(crate) fn lower_to(&mut self, other: &Self) {
        for (own, other) in self.common.iter_mut().zip(other.common) {
            *own = other.min(*own);
        }
        self.others.retain_mut(|(dimension, amount)| {
            *amount = other.get(dimension).min(*amount);
            *amount > 0
        });
    }

    #[inline]
    pub fn get(&self, dimension: &Dimension) -> u64 {
        match dimension.position_in_common() {
            Some(at) => self.common[at],
            None => self.find_other(dimension).map_or(0, |at| self.others[at].1),
        }
    }

    pub fn set(&mut self, dimension: &Dimension, amount: u64) {
        if let Some(at) = dimension.position_in_common() {
            self.common[at] = amount;
            return;
        }
        self.set_other(self.find_other(dimension), dimension, amount);
    }

    fn set_other(&mut self, found: Result<usize, usize>, dimension: &Dimension, amount: u64) {
        match (found, amount) {
            (Ok(at), 0) => drop(self.others.remove(at)),
            (Ok(at), _) => self.others[at].1 = amount,
            (Err(_), 0) => {}
            (Err(at), _) => self.others.insert(at, (dimension.clone(), amount)),
        }
    }

    fn find_other(&self, dimension: &Dimension) -> Result<usize, usize> {
        self.others.binary_search_by(|(known, _)| known.cmp(dimension))
    }

    /// The amounts that are not zero, in the order of their dimensions.
    pub fn iter(&self) -> impl Iterator<Item = (&Dimension, u64)> {
        let common = COMMON.iter().zip(&self.common).filter(|(_, amount)| **amount > 0);
        let others = self.others.iter().map(|(dimension, amount)| (dimension, amount));
        common.chain(others).map(|(dimension, amount)| (dimension, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.common == [0; 3] && self.others.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    /// Takes the other's amounts off, stopping at zero.
    pub(crate) fn subtract(&mut self, other: &Self) {
        self.combine(other, u64::saturating_sub);
    }

    /// Makes each amount at least the other's.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.common.iter().zip(&other.common).all(|(own, other)| own >= other)
            && other.others.iter().all(|(dimension, amount)| self.get(dimension) >= *amount)
    }

    /// The positions of the GPUs that have a part in these amounts.
    pub fn devices(&self) -> impl Iterator<Item = u16> {
        self.others.iter().filter_map(|(dimension, _)| match dimension {
            Dimension::Device(position) => Some(*position),
            _ => None,
        })
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) {
        for (own, other) in self.common.iter_mut().zip(other.common) {
            *own = operation(*own, other);
        }
        for (dimension, amount) in &other.others {
            let found = self.find_other(dimension);
            let own = found.map_or(0, |at| self.others[at].1);
            self.set_other(found, dimension, operation(own, *amount));
        }
    }
}

impl fmt::Debug for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl Serialize for Amounts {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl From<Vec<(Dimension, u64)>> for Amounts {
    fn from(pairs: Vec<(Dimension, u64)>) -> Self {
        pairs.into_iter().collect()
    }
}

impl FromIterator<(Dimension, u64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Dimension, u64)>>(pairs: I) -> Self {
        let mut amounts = Self::default();
        for (dimension, amount) in pairs {
            amounts.set(&dimension, amount);
        }
        amounts
    }
}

/// The amounts that are named, zeros included.
pub(crate) fn named_amounts(resources: &Resources) -> impl Iterator<Item = (Dimension, u64)> {
    let plain = [
        resources.cpu.map(|cpu| (Dimension::Cpu, cpu.0)),
        resources.memory.map(|memory| (Dimension::Memory, memory.0)),
        resources.gpu.map(|gpu| (Dimension::Gpu, gpu.0)),
    ];
    let others =
        resources.named.iter().map(|(name, amount)| (Dimension::Named(name.clone()), amount.0));
    plain.into_iter().flatten().chain(others)
}
