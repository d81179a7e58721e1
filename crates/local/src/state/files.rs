//! Private files and folders, and the spelling of paths.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

/// Makes a folder, with any that are missing above it, for this user alone.
pub fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces the file atomically.
pub fn store_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let draft = path.with_extension("new");
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
    let written = file?.write_all(&serde_json::to_vec(value)?);
    written.and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Returns `None` if the file is missing, or a loss of power has spoilt it.
pub fn load_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let bytes = match fs::metadata(path) {
        // Reading a FIFO in its place would never end.
        Ok(found) if !found.is_file() => return Ok(None),
        Ok(_) => fs::read(path),
        Err(error) => Err(error),
    };
    match bytes {
        Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// `path` as seen from `folder`, without `.` or doubled slashes. No path means the folder itself.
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
