//! The folders that last for ever.
//!
//! A manifest's claim is `NAMESPACE_CLAIM`, or `CLAIM` in the default namespace. A folder from
//! 0.1.0 is `CLAIM` in every namespace, and nothing tells whose files it holds, so it stays shared.

use std::{fs::File, io, os::unix::fs::symlink, path::Path};

use crate::state::make_folder;

/// Has an empty file for each folder that was made with its namespace in mind.
const NAMESPACED: &str = ".namespaced";

/// Notes that the folder `name` is namespaced, or links it to a shared one from 0.1.0. This comes
/// before the folder is made or used.
pub fn prepare(volumes: &Path, name: &str, is_claim: bool) -> io::Result<()> {
    let folder = volumes.join(name);
    let notes = volumes.join(NAMESPACED);
    if folder.exists() {
        return Ok(());
    }
    make_folder(&notes)?;
    if is_claim
        && let Some((namespace, claim)) = name.split_once('_')
        && !namespace.is_empty()
        && volumes.join(claim).is_dir()
        && !notes.join(claim).exists()
    {
        // Another replica may have got there first.
        return symlink(claim, &folder)
            .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) });
    }
    File::create(notes.join(name)).map(drop)
}
