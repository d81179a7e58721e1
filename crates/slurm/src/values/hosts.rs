//! The names of nodes, and lists of them such as `gpu[01-04],login`.

use std::net::Ipv4Addr;

use super::number;

/// The most names that a list may stand for.
const MOST: usize = 65_536;

/// This machine's name, without its domain.
pub fn this_host() -> String {
    let system = rustix::system::uname();
    system.nodename().to_string_lossy().split('.').next().unwrap_or_default().into()
}

/// The name of one of a job's nodes. Where several are folded onto this machine, the further ones
/// are loopback addresses, so that each name differs and still leads here.
pub fn of_node(node: u32) -> String {
    if node == 0 {
        return this_host();
    }
    Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + node).to_string()
}

pub fn list(nodes: impl IntoIterator<Item = u32>) -> String {
    nodes.into_iter().map(of_node).collect::<Vec<_>>().join(",")
}

/// Every name in a list, in order. `None` if the list is malformed, or too long.
pub fn expand(list: &str) -> Option<Vec<String>> {
    let mut hosts = Vec::new();
    for mut rest in split_outside_brackets(list) {
        let mut beginnings = vec![String::new()];
        while let Some((before, opened)) = rest.split_once('[') {
            let (ranges, after) = opened.split_once(']')?;
            let numbers = expand_ranges(ranges)?;
            if hosts.len() + beginnings.len() * numbers.len() > MOST {
                return None;
            }
            let longer = beginnings.iter().flat_map(|beginning| {
                numbers.iter().map(move |number| format!("{beginning}{before}{number}"))
            });
            beginnings = longer.collect();
            rest = after;
        }
        if rest.contains(']') {
            return None;
        }
        hosts.extend(beginnings.into_iter().map(|beginning| beginning + rest));
    }
    Some(hosts)
}

fn expand_ranges(ranges: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let width = first.len().min(20);
        let (first, last): (u64, u64) = (number(first)?, number(last)?);
        if last.checked_sub(first)? >= (MOST - numbers.len()) as u64 {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// The list that [`expand`] turns into `hosts`, with neighbours that differ only in a final number
/// drawn together.
pub fn compress(hosts: &[String]) -> String {
    let parts: Vec<(&str, &str)> = (hosts.iter())
        .map(|host| host.split_at(host.trim_end_matches(|c: char| c.is_ascii_digit()).len()))
        .collect();
    let follows = |a: &(&str, &str), b: &(&str, &str)| {
        let width = a.1.len().min(20);
        number::<u32>(a.1).is_some_and(|n| format!("{:0width$}", u64::from(n) + 1) == b.1)
    };
    let mut items = Vec::new();
    for group in parts.chunk_by(|a, b| a.0 == b.0 && !a.1.is_empty() && !b.1.is_empty()) {
        let ranges = group.chunk_by(follows).map(|run| match run {
            [first, .., last] => format!("{}-{}", first.1, last.1),
            _ => run[0].1.to_owned(),
        });
        let (stem, ranges) = (group[0].0, ranges.collect::<Vec<_>>().join(","));
        items.push(if group.len() > 1 {
            format!("{stem}[{ranges}]")
        } else {
            stem.to_owned() + &ranges
        });
    }
    items.join(",")
}

/// Splits at the commas and spaces that are not within brackets.
pub(super) fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let separates = move |c: char| {
        is_inside = c == '[' || (is_inside && c != ']');
        !is_inside && (c == ',' || c.is_whitespace())
    };
    list.split(separates).filter(|item| !item.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_expanded_and_drawn_together_again() {
        let hosts = expand("gpu[08-10,12],login").unwrap();
        assert_eq!(hosts, ["gpu08", "gpu09", "gpu10", "gpu12", "login"]);
        assert_eq!(compress(&hosts), "gpu[08-10,12],login");
        assert_eq!(expand("r[1-2]n[1,3]").unwrap(), ["r1n1", "r1n3", "r2n1", "r2n3"]);
    }

    #[test]
    fn a_broken_or_endless_list_is_refused() {
        for list in ["a[1", "a1]", "a[2-1]", "a[x]", "a[0-99999999999]", "a[1-999]b[1-999]"] {
            assert_eq!(expand(list), None, "{list}");
        }
    }
}
