//! A tree as JSON, with bare text typed as Kubernetes' tools type it.

use serde_json::{Number, Value as Json};

use crate::tree::{Node, Value};

pub fn of(node: &Node) -> Json {
    match &node.value {
        _ if node.is_null() => Json::Null,
        Value::Text { text, bare: true } => typed(text).unwrap_or_else(|| text.as_str().into()),
        Value::Text { text, .. } => text.as_str().into(),
        Value::List(items) => items.iter().map(of).collect(),
        Value::Map(entries) => entries.iter().map(|it| (it.key.as_str(), of(&it.node))).collect(),
    }
}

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
    let prefixes = [("0x", 16), ("0o", 8), ("0", 8)].into_iter();
    let mut prefixed =
        prefixes.filter_map(|(prefix, radix)| Some((text.strip_prefix(prefix)?, radix)));
    let whole = prefixed.find_map(|(digits, radix)| i64::from_str_radix(digits, radix).ok());
    match whole.or_else(|| text.parse().ok()) {
        Some(whole) => Some(whole.into()),
        None => Number::from_f64(text.parse().ok()?).map(Json::Number),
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
