//! Kubernetes' quantities, and the resources that they measure.

use std::collections::BTreeMap;

use ganger_spec::{Bytes, Milli, Name, Resources};
use serde_json::Value;

use crate::read::Field;

/// In billionths, rounded up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// By their names in Kubernetes.
pub type Amounts = BTreeMap<String, Quantity>;

pub const GPU: &str = "nvidia.com/gpu";

impl Quantity {
    pub const ONE: Self = Self(1_000_000_000);

    pub fn read(field: &Field) -> Option<Self> {
        let text = match field.value()? {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => return field.refuse("must be a quantity, such as `500m` or `4Gi`"),
        };
        Self::parse(&text).map_or_else(|fault| field.refuse(format!("{text:?} {fault}")), Some)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "is not a quantity, such as `500m`, `2` or `4Gi`";
        if text.starts_with('-') {
            return Err("cannot be negative");
        }
        let text = text.strip_prefix('+').unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, suffix) = text.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| MALFORMED)?;

        let position = |known: &[&str]| known.iter().position(|it| *it == suffix);
        let binary = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
        let decimal = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
        let exponent = suffix.strip_prefix(['e', 'E']).and_then(|it| it.parse::<i32>().ok());
        let (twos, tens) = match (binary, decimal, exponent) {
            (Some(step), ..) => (10 * step, 9),
            (_, Some(step), _) => (0, 3 * step as i64),
            (.., Some(exponent)) => (0, 9 + i64::from(exponent)),
            _ => return Err(MALFORMED),
        };
        let tens = tens - fraction.len() as i64;
        let scale = 10u128.saturating_pow(tens.unsigned_abs().min(40) as u32);
        let scaled = digits.saturating_mul(1 << twos);
        Ok(Self(if tens < 0 { scaled.div_ceil(scale) } else { scaled.saturating_mul(scale) }))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// How many of `unit` it takes to cover it.
    pub fn in_units_of(self, unit: Self) -> u64 {
        self.0.div_ceil(unit.0.max(1)).try_into().unwrap_or(u64::MAX)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    pub fn bytes(self) -> Bytes {
        Bytes(self.in_units_of(Self::ONE)).min(Bytes::MAX)
    }

    pub fn milli(self) -> Milli {
        Milli(self.in_units_of(Self(1_000_000))).min(Milli::MAX)
    }
}

/// Whether Ganger hands it out. Disk space, huge pages and pods it does not count.
pub fn is_counted(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory") || resource.contains('/')
}

/// A map such as `requests`.
pub fn amounts(field: &Field) -> Amounts {
    let amount = |(name, field): (&str, Field)| {
        let quantity = Quantity::read(&field)?;
        let is_too_large = match name {
            "memory" => quantity.in_units_of(Quantity::ONE) > Bytes::MAX.0,
            _ => is_counted(name) && quantity.0 > u128::from(Milli::MAX.0) * 1_000_000,
        };
        field.require(!is_too_large, "is more than any cluster has");
        let is_whole = quantity.0.is_multiple_of(Quantity::ONE.0);
        field.require(is_whole || !name.contains('/'), "must be a whole number");
        Some((name.to_owned(), quantity))
    };
    field.entries().into_iter().filter_map(amount).collect()
}

/// What a cluster's own object lists, by name and quantity. What cannot be read is left out.
pub fn resources_in<'a>(listed: impl IntoIterator<Item = (&'a str, &'a str)>) -> Resources {
    let read = |(name, text): (&str, &str)| Some((name.to_owned(), Quantity::parse(text).ok()?));
    resources(&listed.into_iter().filter_map(read).collect())
}

pub fn resources(amounts: &Amounts) -> Resources {
    let mut resources = Resources::default();
    for (name, amount) in amounts.iter().filter(|(name, _)| is_counted(name)) {
        match name.as_str() {
            "cpu" => resources.cpu = Some(amount.milli()),
            "memory" => resources.memory = Some(amount.bytes()),
            GPU => resources.gpu = Some(amount.milli()),
            _ => _ = resources.named.insert(Name::resembling(name), amount.milli()),
        }
    }
    resources
}
