//! Finding the paths that a Rust file names. It works on tokens, so it sees inside macros too.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path such as `crate::a::B`, as its segments.
pub type RustPath = Vec<String>;

/// Every path in the source, with `use` trees flattened. Test modules are left out.
pub fn paths(source: &str) -> Vec<RustPath> {
    let mut found = Vec::new();
    collect(source.parse().unwrap(), &[], &mut found);
    found
}

fn collect(stream: TokenStream, prefix: &[String], found: &mut Vec<RustPath>) {
    let mut path = prefix.to_vec();
    let mut colons = 0;
    let mut is_test_item = false;
    let finish = |path: &mut RustPath, found: &mut Vec<RustPath>| {
        if path.len() > prefix.len() {
            found.push(std::mem::replace(path, prefix.to_vec()));
        }
    };
    for token in stream {
        let continues_path = colons == 2;
        colons = if is_punct(&token, ':') { colons + 1 } else { 0 };
        match token {
            _ if is_test_item => is_test_item = !ends_item(&token),
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                is_test_item = true;
            }
            TokenTree::Group(group) if continues_path => {
                collect(group.stream(), &path, found);
                path = prefix.to_vec();
            }
            TokenTree::Group(group) => {
                finish(&mut path, found);
                collect(group.stream(), &[], found);
            }
            TokenTree::Ident(name) => {
                if !continues_path {
                    finish(&mut path, found);
                }
                path.push(name.to_string());
            }
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
    finish(&mut path, found);
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn ends_item(token: &TokenTree) -> bool {
    is_punct(token, ';')
        || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

#[test]
fn paths_are_found_in_use_trees_and_macros_but_not_in_tests_or_comments() {
    let source = "
        use crate::{a::{B, C}, d};
        /// See [`crate::comment`].
        fn f() { json!({ 1: super::e::g() }) }
        #[cfg(test)]
        mod tests { use crate::test; }
    ";
    let long = paths(source).into_iter().filter(|path| path.len() > 1).map(|path| path.join("::"));
    assert_eq!(Vec::from_iter(long), ["crate::a::B", "crate::a::C", "crate::d", "super::e::g"]);
}
