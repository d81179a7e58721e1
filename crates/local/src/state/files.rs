//! Small helpers for private files and for paths.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces the file in one step.
pub fn store_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("new");
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
    let written = file?.write_all(&serde_json::to_vec(value)?);
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// `None` if the file is missing, or a loss of power has spoilt it.
pub fn load_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    // A FIFO in its place would never end.
    match fs::metadata(path).and_then(|it| it.is_file().then(|| fs::read(path)).transpose()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(bytes?.and_then(|bytes| serde_json::from_slice(&bytes).ok())),
    }
}

pub fn within(folder: &str, path: Option<&str>) -> String {
    path_text(&Path::new(folder).join(path.unwrap_or_default()).components().collect::<PathBuf>())
}

pub fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Makes an error name the path that it is about.
pub fn name_path(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
