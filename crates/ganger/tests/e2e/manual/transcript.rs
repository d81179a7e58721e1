//! `console` blocks: commands, and the output that the manual shows for each.

use ganger_spec::Span;

pub struct Exchange<'a> {
    pub command: &'a str,
    pub shown: Vec<&'a str>,
}

pub fn exchanges(block: &str) -> Vec<Exchange<'_>> {
    let mut all: Vec<Exchange> = Vec::new();
    for line in block.lines() {
        match line.strip_prefix("$ ") {
            Some(command) => all.push(Exchange { command, shown: Vec::new() }),
            None => all.last_mut().expect("a console block begins with `$ `").shown.push(line),
        }
    }
    all
}

/// Lines may come in any order, as replicas and the two streams do. A line of `...` stands for
/// any further lines.
pub fn agrees(shown: &[&str], output: &str) -> bool {
    let mut left: Vec<_> = output.lines().map(words).collect();
    for line in shown.iter().filter(|line| **line != "...") {
        let Some(at) = left.iter().position(|real| fits(&words(line), real)) else { return false };
        left.remove(at);
    }
    left.is_empty() || shown.contains(&"...")
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// `...` stands for any words, and a duration for any other.
fn fits(shown: &[&str], real: &[&str]) -> bool {
    match (shown, real) {
        (["...", rest @ ..], _) => (0..=real.len()).any(|skipped| fits(rest, &real[skipped..])),
        ([a, shown @ ..], [b, real @ ..]) => {
            (a == b || is_duration(a) && is_duration(b)) && fits(shown, real)
        }
        _ => shown.is_empty() && real.is_empty(),
    }
}

fn is_duration(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        && word.ends_with(|c: char| !c.is_ascii_digit())
        && word.trim_end_matches([':', ',']).parse::<Span>().is_ok()
}

#[test]
fn only_order_spacing_times_and_what_is_elided_may_differ() {
    let output = "b  2\ndone in 1.5s: all well\n";
    assert!(agrees(&["done in 9ms: ...", "b 2"], output));
    assert!(agrees(&["b 2", "..."], output));
    for wrong in [&["b 2"][..], &["b 3", "..."], &["b 2", "b 2", "..."], &["done in", "..."]] {
        assert!(!agrees(wrong, output), "{wrong:?}");
    }
}
