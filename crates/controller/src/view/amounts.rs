//! The core's amounts in the API's units: memory in bytes, and the rest in whole units rather than
//! thousandths.

use std::collections::BTreeMap;

use ganger_api as api;
use ganger_core::{Amounts, Dimension};

/// Each resource that there is, with how much of it is reserved.
pub fn resources(capacity: &Amounts, used: &Amounts) -> Vec<api::Resource> {
    let resource = |(dimension, total): (&Dimension, u64)| api::Resource {
        name: dimension.to_string(),
        total: in_units(dimension, total),
        used: in_units(dimension, used.get(dimension)),
    };
    capacity.countable().map(resource).collect()
}

pub fn by_resource(amounts: &Amounts) -> BTreeMap<String, f64> {
    amounts
        .countable()
        .map(|(dimension, amount)| (dimension.to_string(), in_units(dimension, amount)))
        .collect()
}

pub fn in_units(dimension: &Dimension, amount: u64) -> f64 {
    amount as f64 / if *dimension == Dimension::Memory { 1.0 } else { 1000.0 }
}
