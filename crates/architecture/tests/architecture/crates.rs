//! The graph of crates.

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::Value;

use crate::{
    imports::paths,
    page,
    workspace::{root, rust_files},
};

/// Each crate with those of ours that it depends on, tests aside, all by their short names.
fn real_graph() -> BTreeMap<String, Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(root());
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let short_name =
        |item: &Value| item["name"].as_str().unwrap().trim_start_matches("ganger-").to_owned();
    let mut graph = BTreeMap::new();
    for package in metadata["packages"].as_array().unwrap() {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let ours = dependencies
            .filter(|dependency| dependency["path"].is_string() && dependency["kind"] != "dev");
        let mut names: Vec<_> = ours.map(short_name).collect();
        names.sort();
        graph.insert(short_name(package), names);
    }
    graph
}

#[test]
fn the_page_lists_every_crate_with_exactly_its_dependencies() {
    let mut listed = BTreeMap::from_iter(page::crates());
    for (name, dependencies) in real_graph() {
        assert_eq!(listed.remove(&name), Some(dependencies), "the page's row for `{name}`");
    }
    assert!(listed.is_empty(), "these crates do not exist: {:?}", listed.keys());
}

#[test]
fn the_page_lists_crates_from_the_bottom_up() {
    let mut below = Vec::new();
    for (name, dependencies) in page::crates() {
        for dependency in dependencies {
            assert!(below.contains(&dependency), "`{name}` comes before `{dependency}`");
        }
        below.push(name);
    }
}

#[test]
fn the_server_names_engines_in_one_file() {
    let implements_engine = |name: &String| {
        let files = rust_files(&root().join("crates").join(name).join("src"));
        files.iter().any(|file| fs::read_to_string(file).unwrap().contains("\nimpl Engine for "))
    };
    let engines = real_graph().into_keys().filter(implements_engine);
    let engines: Vec<_> =
        engines.map(|name| format!("ganger_{}", name.replace('-', "_"))).collect();
    assert!(engines.len() >= 2, "{engines:?}");

    let src = root().join("crates/server/src");
    let mut naming = rust_files(&src);
    naming.retain(|file| {
        let paths = paths(&fs::read_to_string(file).unwrap());
        paths.iter().any(|path| engines.contains(&path[0]))
    });
    assert_eq!(naming, [src.join("engine.rs")]);
}
