//! Reading the quantities of resources that a manifest states.

use ganger_spec::{
    Bytes, Milli,
    kubernetes::{Amounts, Quantity, is_counted},
};
use serde_json::Value;

use crate::read::Field;

/// Reads a quantity, which may be written as text or as a number.
pub fn read(field: &Field) -> Option<Quantity> {
    let text = match field.value()? {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => return field.refuse("must be a quantity, such as `500m` or `4Gi`"),
    };
    match Quantity::parse(&text) {
        Ok(quantity) => Some(quantity),
        Err(error) => field.refuse(format!("{text:?} {error}")),
    }
}

/// Reads a map such as `requests`.
pub fn amounts(field: &Field) -> Amounts {
    let amount = |(name, field): (&str, Field)| {
        let quantity = read(&field)?;
        let is_too_large = match name {
            "memory" => quantity.in_units_of(Quantity::ONE) > Bytes::MAX.0,
            _ => is_counted(name) && quantity.in_units_of(Quantity::MILLI) > Milli::MAX.0,
        };
        field.require(!is_too_large, "is more than any cluster has");
        field.require(quantity.is_whole() || !name.contains('/'), "must be a whole number");
        Some((name.to_owned(), quantity))
    };
    field.entries().into_iter().filter_map(amount).collect()
}
