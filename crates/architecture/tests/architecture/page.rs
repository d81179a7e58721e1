//! What the architecture page says.

use std::fs;

use crate::workspace::root;

fn text() -> String {
    fs::read_to_string(root().join("docs/architecture.md")).unwrap()
}

/// The pieces of text between backticks.
fn code_spans(text: &str) -> impl Iterator<Item = String> {
    text.split('`').skip(1).step_by(2).map(str::to_owned)
}

/// The rows of the table of crates, in order: each crate, with those that it depends on.
pub fn crates() -> Vec<(String, Vec<String>)> {
    let text = text();
    let table = text.lines().skip_while(|line| !line.starts_with("| Crate |")).skip(2);
    let mut rows = Vec::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').collect();
        rows.push((code_spans(cells[1]).next().unwrap(), code_spans(cells[3]).collect()));
    }
    rows
}

#[test]
fn every_path_on_the_page_exists() {
    let text = text().replace("```", "");
    let paths: Vec<_> = code_spans(&text)
        .filter(|span| {
            span.contains('/')
                && !span.contains(' ')
                && !span.starts_with('/')
                && !span.ends_with('/')
        })
        .collect();
    assert!(!paths.is_empty());
    for path in paths {
        assert!(root().join("crates").join(&path).exists(), "there is no crates/{path}");
    }
}
