//! Generic resources: GPUs, and whatever else a site counts.

use super::{items, number};

/// An amount of one generic resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gres {
    pub name: String,
    /// A site's name for a model, such as `a100`.
    pub model: Option<String>,
    pub count: u32,
}

impl Gres {
    pub const GPU: &str = "gpu";

    /// Reads a list of `NAME[:TYPE][:COUNT]`. `none` is the empty list.
    pub fn parse_list(text: &str) -> Option<Vec<Self>> {
        if text.eq_ignore_ascii_case("none") {
            return Some(Vec::new());
        }
        items(text).map(Self::parse).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix("gres/").or(text.strip_prefix("gres:")).unwrap_or(text);
        let parts: Vec<_> = text.split([':', '=']).collect();
        let (name, model, count) = match parts[..] {
            _ if parts.contains(&"") => return None,
            [name] => (name, None, 1),
            [name, second] => match count(second) {
                Some(count) => (name, None, count),
                None if second.starts_with('-') => return None,
                None => (name, Some(second), 1),
            },
            [name, model, last] => (name, Some(model), count(last)?),
            _ => return None,
        };
        Some(Self { name: name.into(), model: model.map(Into::into), count })
    }
}

/// Reads the `[TYPE:]COUNT` of `--gpus` and its kin, or a list of those.
pub fn parse_gpu_count(text: &str) -> Option<Vec<Gres>> {
    let one = |item: &str| {
        number::<u32>(item.rsplit(':').next()?)?;
        Gres::parse(&format!("{}:{item}", Gres::GPU))
    };
    text.split(',').map(one).collect()
}

fn count(text: &str) -> Option<u32> {
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let power = ["", "k", "m", "g"].iter().position(|known| suffix.eq_ignore_ascii_case(known))?;
    let count: u32 = number(&text[..text.len() - suffix.len()])?;
    Some(count.saturating_mul(1 << (10 * power)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_and_the_count_may_each_be_left_out() {
        let read = Gres::parse_list("gpu,gpu:2,gpu:2080ti,gpu:a100:4,fpga:2k").unwrap();
        let read: Vec<_> = read.iter().map(|gres| (gres.model.as_deref(), gres.count)).collect();
        assert_eq!(
            read,
            [(None, 1), (None, 2), (Some("2080ti"), 1), (Some("a100"), 4), (None, 2048)]
        );
        for text in ["gpu:", "gpu:a:b", "gpu:-1", ":1"] {
            assert_eq!(Gres::parse_list(text), None, "{text}");
        }
        assert_eq!(parse_gpu_count("v100:3").unwrap()[0].count, 3);
        assert_eq!(parse_gpu_count("many"), None);
    }
}
