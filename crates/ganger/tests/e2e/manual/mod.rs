//! The manual's examples and links. `docs/contributing.md` has the rules.

mod lab;
mod page;
mod reader;
mod transcript;
mod usage;

use std::{env, path::Path};

use ganger_api::JobState;

use self::{
    page::{Block, Language, Link, Page, files, repository},
    reader::Reader,
    usage::DeadEnd,
};
use crate::harness::Sandbox;

const GETTING_STARTED: &str = "docs/getting-started.md";
/// A block of this name is a server's, and no job file.
const CONFIGURATION: &str = "config.yaml";

/// The pages and sections whose blocks are not run. The manual's own list is the only one.
struct Exemptions(Vec<Link>);

impl Exemptions {
    fn read(root: &Path) -> Self {
        let links = Page::named(root, "docs/contributing.md").links.into_iter();
        Self(links.filter(|link| link.section == "examples-that-are-not-run").collect())
    }

    /// The blocks that are only checked, and those that are run.
    fn divide<'a>(&self, page: &'a Page) -> (Vec<&'a Block>, Vec<&'a Block>) {
        let blocks = page.blocks.iter().filter(|block| block.file_name() != Some(CONFIGURATION));
        blocks.partition(|block| self.0.iter().any(|link| covers(link, page, block)))
    }
}

fn covers(link: &Link, page: &Page, block: &Block) -> bool {
    link.file == page.path && link.anchor.as_ref().is_none_or(|anchor| *anchor == block.section)
}

#[test]
fn a_newcomer_sees_what_getting_started_shows() {
    follow_getting_started(&repository());
}

fn follow_getting_started(root: &Path) {
    let page = Page::named(root, GETTING_STARTED);
    let (_, run) = Exemptions::read(root).divide(&page);
    assert!(run.iter().any(|block| block.language == Language::Console));
    Reader::newcomer().follow(&run);
}

#[test]
fn the_checkpoint_example_goes_on_from_a_step_that_outlasted_its_grace() {
    let page = Page::named(&repository(), "docs/processes.md");
    let example = page.blocks.iter().find(|block| block.section == "checkpoints").unwrap();
    let g = Sandbox::new();
    g.write("example.yaml", &example.text);
    // The first try at step 4 would never end.
    g.write("trainer", "#!/bin/sh\necho $3 >> steps; [ $3$GANGER_ATTEMPT != 41 ] || sh hold step");
    let submit =
        r#"mkdir bin; install trainer bin/python; PATH=$PWD/bin:$PATH "$0" submit example.yaml"#;
    let job = g.spawn_script(submit).finish().exits(0).text().trim().to_owned();
    g.held("step");
    g.ok(&format!("suspend {job}"));
    g.reaches(&job, JobState::Suspended);
    g.ok(&format!("resume {job}"));
    g.ends(&job, JobState::Succeeded);
    assert_eq!(g.lines("steps").concat(), "01234456789");
}

#[test]
fn the_examples_of_the_other_pages_run() {
    follow_other_pages(&repository());
}

fn follow_other_pages(root: &Path) {
    let exemptions = Exemptions::read(root);
    for page in Page::all(root).iter().filter(|page| !page.path.ends_with(GETTING_STARTED)) {
        let (_, run) = exemptions.divide(page);
        if !run.is_empty() {
            Reader::equipped().follow(&run);
        }
    }
}

#[test]
fn the_parser_accepts_the_commands_that_are_not_run() {
    parse_commands_that_are_not_run(&repository());
}

fn parse_commands_that_are_not_run(root: &Path) {
    let (exemptions, dead_end, g) =
        (Exemptions::read(root), DeadEnd::new(), Sandbox::without_server());
    let mut parsed = 0;
    for block in Page::all(root).iter().flat_map(|page| exemptions.divide(page).0) {
        let script = match block.language {
            Language::Shell => block.text.clone(),
            Language::Console => {
                let exchanges = transcript::exchanges(&block.text);
                Vec::from_iter(exchanges.iter().map(|exchange| exchange.command)).join("\n")
            }
            Language::Yaml | Language::Text => continue,
        };
        eprintln!("{}", block.place);
        g.write("script", &script);
        g.spawn_script("sh -n script").finish().exits(0);
        for arguments in usage::invocations(&script) {
            assert_eq!(dead_end.objection(&arguments), None, "{arguments:?}");
            parsed += 1;
        }
    }
    assert!(parsed > 0);
}

#[test]
fn every_job_file_passes_check_and_a_server_starts_with_the_configuration() {
    check_job_files(&repository());
}

fn check_job_files(root: &Path) {
    let pages = Page::all(root);
    let blocks = pages.iter().flat_map(|page| &page.blocks);
    for block in blocks.filter(|block| block.language == Language::Yaml) {
        eprintln!("{}", block.place);
        let g = Sandbox::without_server();
        g.write("example.yaml", &block.text);
        // The real sheets are made by other blocks, and are used when the page is followed.
        for rest in block.text.split("{file: ").skip(1) {
            g.write(rest.split_once('}').unwrap().0, "name\na\n");
        }
        if block.file_name() == Some(CONFIGURATION) {
            g.start_server_with("--config example.yaml");
        } else {
            g.ok("check example.yaml");
        }
    }
}

#[test]
fn the_example_files_pass_check_and_the_sweep_runs() {
    check_example_files(&repository());
}

fn check_example_files(root: &Path) {
    let (g, examples) = (Sandbox::new(), root.join("examples"));
    let on = |command, file: &Path| {
        g.ok(&format!("{command} {}", shlex::try_quote(file.to_str().unwrap()).unwrap()))
    };
    for file in files(&examples, "yaml") {
        on("check", &file);
    }
    on("run", &examples.join("sweep.yaml"))
        .mentions(&["rate 0.01, seed 2: finished on attempt 2", "has tried everything"]);
}

#[test]
fn every_link_leads_somewhere_and_the_readme_to_every_page() {
    let pages = Page::all(&repository());
    for Link { place, file, anchor, .. } in pages.iter().flat_map(|page| &page.links) {
        assert!(file.exists(), "{place}: there is no {}", file.display());
        if let Some(anchor) = anchor {
            let page = pages.iter().find(|page| page.path == *file);
            assert!(
                page.is_some_and(|page| page.anchors.contains(anchor)),
                "{place}: no #{anchor}"
            );
        }
    }
    let readme = Page::named(&repository(), "README.md");
    for Page { path, .. } in pages.iter().filter(|page| page.path != readme.path) {
        assert!(readme.links.iter().any(|link| link.file == *path), "{path:?} is not listed");
    }
}

#[test]
fn every_exemption_has_an_example() {
    let pages = Page::all(&repository());
    for link in Exemptions::read(&repository()).0 {
        let is_used = |page: &Page| page.blocks.iter().any(|block| covers(&link, page, block));
        assert!(pages.iter().any(is_used), "{}: {:?} has no block", link.place, link.file);
    }
}

#[test]
#[ignore = "needs the last release"]
fn the_manual_and_the_examples_of_the_last_release_still_work() {
    let program = env::var_os("GANGER_TEST_RELEASED").expect("$GANGER_TEST_RELEASED");
    let root = Path::new(&program).with_file_name("manual").canonicalize().unwrap();
    follow_getting_started(&root);
    follow_other_pages(&root);
    parse_commands_that_are_not_run(&root);
    check_job_files(&root);
    check_example_files(&root);
}
