//! A tree as JSON, with bare text typed as Kubernetes' tools type it.

use serde_json::{Number, Value as Json};

use super::{Node, Value};

impl Node {
    pub fn to_json(&self) -> Json {
        match &self.value {
            _ if self.is_null() => Json::Null,
            Value::Text { text, bare: true } => typed(text).unwrap_or_else(|| text.as_str().into()),
            Value::Text { text, .. } => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => {
                entries.iter().map(|entry| (entry.key.as_str(), entry.node.to_json())).collect()
            }
        }
    }
}

/// The boolean or number that bare text stands for, if any.
fn typed(text: &str) -> Option<Json> {
    match text {
        "true" | "True" | "TRUE" => return Some(true.into()),
        "false" | "False" | "FALSE" => return Some(false.into()),
        _ => {}
    }
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    // File modes are written in octal, as `0644`.
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0", 8)] {
        if let Some(digits) = text.strip_prefix(prefix)
            && let Ok(whole) = i64::from_str_radix(digits, radix)
        {
            return Some(whole.into());
        }
    }
    match text.parse::<i64>() {
        Ok(whole) => Some(whole.into()),
        Err(_) => Number::from_f64(text.parse().ok()?).map(Json::Number),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_numbers_and_booleans_lose_their_text() {
        let values = ["0644", "0o600", "0", "-12", "0.5", "1e3", "true"].map(typed);
        assert_eq!(json!(values), json!([420, 384, 0, -12, 0.5, 1000.0, true]));
        for text in ["500m", "1.2.3", "inf", "-inf", ".", "1e999", "no", "2026-01-01"] {
            assert_eq!(typed(text), None, "{text}");
        }
    }
}
