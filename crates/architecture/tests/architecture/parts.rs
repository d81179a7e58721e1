//! A crate's parts are the folders and files at the top of its `src`. Imports between them run
//! one way.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use crate::{
    imports::paths,
    workspace::{root, rust_files},
};

/// For each part, the parts that it imports, each with one file that does so.
type Imports = BTreeMap<String, BTreeMap<String, String>>;

fn imports_between_parts(src: &Path) -> Imports {
    let part_of = |file: &Path| {
        let top = file.strip_prefix(src).unwrap().iter().next().unwrap();
        top.to_str().unwrap().trim_end_matches(".rs").to_owned()
    };
    let (roots, files): (Vec<_>, Vec<_>) =
        rust_files(src).into_iter().partition(|file| matches!(&*part_of(file), "lib" | "main"));
    let parts: BTreeSet<_> = files.iter().map(|file| part_of(file)).collect();

    // `crate::Name` may be a part, or something that the crate's root takes from one.
    let mut owners = BTreeMap::new();
    for path in roots.iter().flat_map(|file| paths(&fs::read_to_string(file).unwrap())) {
        if let Some(part) = path.iter().take(2).find(|segment| parts.contains(*segment)) {
            owners.insert(path.last().unwrap().clone(), part.clone());
        }
    }
    owners.extend(parts.iter().map(|part| (part.clone(), part.clone())));

    let mut imports = Imports::new();
    for file in &files {
        let within = file.strip_prefix(src).unwrap();
        if within.iter().any(|name| name == "tests" || name == "tests.rs") {
            continue;
        }
        let depth = within.iter().count() - usize::from(within.ends_with("mod.rs"));
        for path in paths(&fs::read_to_string(file).unwrap()) {
            let supers = path.iter().take_while(|segment| *segment == "super").count();
            let name = if path[0] == "crate" {
                path.get(1)
            } else if supers == depth {
                path.get(depth)
            } else {
                None
            };
            if let Some(owner) = name.and_then(|name| owners.get(name))
                && *owner != part_of(file)
            {
                let example = format!("{} names {}", within.display(), path.join("::"));
                imports.entry(part_of(file)).or_default().insert(owner.clone(), example);
            }
        }
    }
    imports
}

fn reaches(imports: &Imports, from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut next = vec![from];
    while let Some(part) = next.pop() {
        if seen.insert(part) {
            next.extend(imports.get(part).into_iter().flat_map(BTreeMap::keys).map(String::as_str));
        }
    }
    seen.contains(to)
}

/// Describes each import that is part of a circle.
fn circular(imports: &Imports) -> Vec<String> {
    let mut found = Vec::new();
    for (part, imported) in imports {
        for (other, example) in imported {
            if reaches(imports, other, part) {
                found.push(format!("{part} -> {other}: {example}"));
            }
        }
    }
    found
}

#[test]
fn imports_between_a_crates_parts_run_one_way() {
    let mut found = Vec::new();
    for entry in fs::read_dir(root().join("crates")).unwrap() {
        let entry = entry.unwrap();
        for import in circular(&imports_between_parts(&entry.path().join("src"))) {
            found.push(format!("{}: {import}", entry.file_name().display()));
        }
    }
    assert!(found.is_empty(), "these imports form circles:\n{}", found.join("\n"));
}

#[test]
fn a_circle_of_three_is_found_and_what_only_leads_to_it_is_not() {
    let mut imports = Imports::new();
    for (part, other) in [("a", "b"), ("b", "c"), ("c", "a"), ("d", "a")] {
        imports.entry(part.into()).or_default().insert(other.into(), "x".into());
    }
    assert_eq!(circular(&imports), ["a -> b: x", "b -> c: x", "c -> a: x"]);
}
