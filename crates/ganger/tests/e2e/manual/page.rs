//! The manual's Markdown, as blocks, links and anchors.

use std::{
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The files in `folder` and below it that have this extension.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Yaml,
    Shell,
    /// Commands after `$ `, each followed by its output.
    Console,
    Text,
}

pub struct Block {
    /// `FILE:LINE`.
    pub place: String,
    /// The anchor of the heading above it.
    pub section: String,
    pub language: Language,
    pub text: String,
}

impl Block {
    /// A first line such as `# train.yaml` makes it a file. In a script, that follows the `#!`.
    pub fn file_name(&self) -> Option<&str> {
        let comment = self.text.lines().find(|line| !line.starts_with("#!"))?.strip_prefix("# ")?;
        Some(comment).filter(|name| name.contains('.') && !name.contains(' '))
    }
}

/// A link within the repository.
pub struct Link {
    pub place: String,
    pub section: String,
    pub file: PathBuf,
    pub anchor: Option<String>,
}

pub struct Page {
    pub path: PathBuf,
    pub blocks: Vec<Block>,
    pub links: Vec<Link>,
    pub anchors: Vec<String>,
}

impl Page {
    /// The README and all of `docs`, in a checkout of the repository.
    pub fn all(root: &Path) -> Vec<Self> {
        let paths = files(&root.join("docs"), "md").into_iter();
        paths.chain([root.join("README.md")]).map(Self::read).collect()
    }

    pub fn named(root: &Path, name: &str) -> Self {
        Self::read(root.join(name))
    }

    fn read(path: PathBuf) -> Self {
        let source = fs::read_to_string(&path).unwrap();
        let mut page = Self { path, blocks: Vec::new(), links: Vec::new(), anchors: Vec::new() };
        let mut text = String::new();
        for (event, range) in Parser::new_ext(&source, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || source[..range.start].matches('\n').count() + 1;
            let place = || format!("{}:{}", page.path.display(), line());
            let section = || page.anchors.last().cloned().unwrap_or_default();
            match event {
                Event::Text(piece) | Event::Code(piece) => text += &piece,
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    let (place, section) = (place(), section());
                    let language = language(&kind, &place);
                    page.blocks.push(Block { place, section, language, text: String::new() });
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.last_mut().unwrap().text.clone_from(&text);
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                    if !dest_url.contains("://") =>
                {
                    let (file, anchor) = page.resolve(&dest_url);
                    page.links.push(Link { place: place(), section: section(), file, anchor });
                }
                _ => {}
            }
        }
        page
    }

    fn resolve(&self, target: &str) -> (PathBuf, Option<String>) {
        let (file, anchor) = target
            .split_once('#')
            .map_or((target, None), |(file, anchor)| (file, Some(anchor.into())));
        let file = if file.is_empty() { self.path.clone() } else { self.path.with_file_name(file) };
        (file.canonicalize().unwrap_or(file), anchor)
    }
}

fn language(kind: &CodeBlockKind, place: &str) -> Language {
    let CodeBlockKind::Fenced(name) = kind else { return Language::Shell };
    match name.as_ref() {
        "yaml" => Language::Yaml,
        "sh" => Language::Shell,
        "console" => Language::Console,
        "text" => Language::Text,
        other => panic!("{place}: no test can run or check a block in {other:?}"),
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").replace(|c| !is_kept_in_anchors(c), "")
}

fn is_kept_in_anchors(c: char) -> bool {
    c.is_alphanumeric() || c == '-' || c == '_'
}
