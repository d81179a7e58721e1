//! `--snapshot`.

use std::path::Path;

use ganger_archive::snapshot::{Packed, of_commit, of_folder};
use ganger_client::Home;
use ganger_spec::Bytes;

use super::request::current_folder;
use crate::{
    error::{Error, Result},
    output::out,
    view::words,
};

/// Packs the current folder: as it is, or as a commit has it.
pub fn take(revision: Option<&str>) -> Result<Packed> {
    let folder = current_folder()?;
    let packed = match revision {
        Some(revision) => of_commit(Path::new(&folder), revision),
        // The state folder changes all the time, and holds secrets.
        None => of_folder(Path::new(&folder), Home::locate().ok().as_ref().map(Home::path)),
    };
    let packed = packed.map_err(|error| {
        let is_ignorable = revision.is_none() && error.kind() == std::io::ErrorKind::InvalidData;
        let advice = if is_ignorable { ". A .gitignore can leave things out" } else { "" };
        Error::input(out::harmless(&format!("cannot take a snapshot of {folder}: {error}{advice}")))
    })?;
    out::note(format_args!(
        "ganger: snapshot {:.12} has {}, packed into {}B",
        packed.digest.to_string(),
        words::counted(packed.files, "file"),
        Bytes(packed.bytes.len() as u64).rough()
    ));
    Ok(packed)
}
