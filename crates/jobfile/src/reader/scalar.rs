//! What scalars mean to the fields that want a flag or a number.

use std::{borrow::Cow, str::FromStr};

pub fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Parses a whole number, also as `10_000`, or as the `4.0` or `1e3` that programs write.
pub fn whole_number<T: FromStr>(text: &str) -> Option<T> {
    let text = without_exponent(text.trim());
    text.strip_suffix(".0").unwrap_or(&text).replace('_', "").parse().ok()
}

/// Writes `5E-01` as `0.5`, and leaves any other text alone.
pub fn without_exponent(text: &str) -> Cow<'_, str> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && text.contains(['e', 'E']) => number.to_string().into(),
        _ => text.into(),
    }
}
