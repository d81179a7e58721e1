//! From the paths on a command line to the files that they stand for.

use std::{
    collections::HashSet,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{Source, is_stdin, label};
use crate::{Rejection, limits};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Reads each file once, in the order given. A folder stands for the YAML and JSON files in it and
/// below it, by name, less those that are hidden. `-` is standard input.
pub fn read_all(paths: &[PathBuf]) -> Vec<Result<Source, Rejection>> {
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    let mut bytes = 0;
    let named: HashSet<_> = paths.iter().filter_map(|path| identity(path)).collect();
    for given in paths {
        let files = match files_at(given) {
            Ok(files) => files,
            Err(rejection) => {
                sources.push(Err(rejection));
                continue;
            }
        };
        for path in files {
            let identity = identity(&path);
            if identity.is_some_and(|identity| !seen.insert(identity)) {
                continue;
            }
            let is_found = identity.is_some_and(|identity| !named.contains(&identity));
            let source =
                Source::read_job_or_script(&path).map(|source| Source { is_found, ..source });
            bytes += source.as_ref().map_or(0, |source| source.text.len());
            if bytes > limits::BYTES || sources.len() == limits::FILES {
                sources.push(Err(too_many(&path)));
                return sources;
            }
            sources.push(source);
        }
    }
    sources
}

/// What is the same for any two paths to one file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    Stdin,
    File { device: u64, inode: u64 },
}

fn identity(path: &Path) -> Option<Identity> {
    if is_stdin(path) {
        return Some(Identity::Stdin);
    }
    let metadata = path.metadata().ok()?;
    Some(Identity::File { device: metadata.dev(), inode: metadata.ino() })
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>, Rejection> {
    if !is_stdin(path) && path.is_dir() { files_in(path) } else { Ok(vec![path.to_owned()]) }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Rejection> {
    let refuse = |message: &str| Rejection::of_file(&label(folder), message);
    // What git ignores is read too: a Secret or Helm's output often is.
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).sort_by_file_name(Ord::cmp);
    let mut files = Vec::new();
    for entry in walk.build() {
        let path = entry.map_err(|error| refuse(&format!("cannot be read: {error}")))?.into_path();
        // A link that leads nowhere is kept, to be reported.
        let is_file = path.is_file() || !path.exists();
        if has_known_extension(&path) && is_file {
            files.push(path);
        }
        if files.len() > limits::FILES {
            return Err(too_many(folder));
        }
    }
    if files.is_empty() {
        return Err(refuse("there is no .yaml, .yml or .json file in the folder"));
    }
    Ok(files)
}

pub(super) fn has_known_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

fn too_many(path: &Path) -> Rejection {
    let files = limits::FILES;
    let mebibytes = limits::BYTES >> 20;
    let message = format!("together, the files are over the limit of {files} or {mebibytes} MiB");
    Rejection::of_file(&label(path), &message)
}
