//! `ganger server backup` and `restore`.

use std::{
    fs::{self, File},
    io::{self, BufWriter},
    path::{self, Path, PathBuf},
};

use ganger_client::{Client, Home};
use ganger_server::StoreConfig;
use ganger_spec::Bytes;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    error::{Error, Result},
    output::Format,
    server_options::StoreOptions,
    view::words,
};

#[derive(clap::Args)]
pub struct Args {
    /// The backup
    file: PathBuf,
    #[command(flatten)]
    store: StoreOptions,
}

pub async fn backup(client: &Client, args: Args, format: Format) -> Result<()> {
    let store = args.store.into_config()?;
    let shown = args.file.display();
    let unwritable = |error| Error::input(format!("cannot write {shown}: {error}"));
    let draft = draft_beside(&args.file).map_err(unwritable)?;
    let mut out = BufWriter::new(draft.as_file());
    // SQLite is read through its server if one runs. Otherwise the store is read directly.
    let is_from_server = matches!(store, StoreConfig::Sqlite) && client.backup(&mut out).await?;
    if !is_from_server {
        ganger_server::backup(own_home(client)?, &store, &mut out).map_err(Error::failed)?;
    }
    let failed = |error| Error::failed(format!("cannot write {shown}: {error}"));
    out.into_inner().map_err(|error| failed(error.into_error()))?;
    let bytes = publish(draft, &args.file).map_err(failed)?;
    format.print(&json!({"file": shown.to_string(), "bytes": bytes}), |_| {
        format!("wrote {shown} ({}); tasks' logs are not in it", Bytes(bytes).rough())
    })
}

pub fn restore(client: &Client, args: Args, format: Format) -> Result<()> {
    let store = args.store.into_config()?;
    let shown = args.file.display();
    let file = File::open(&args.file)
        .map_err(|error| Error::input(format!("cannot read {shown}: {error}")))?;
    let records = ganger_server::restore(own_home(client)?, &store, file).map_err(Error::failed)?;
    format.print(&json!({"records": records}), |_| {
        format!("restored {}; a backup has no logs", words::counted(records, "record"))
    })
}

pub fn own_home(client: &Client) -> Result<&Home> {
    client.home().ok_or_else(|| {
        Error::input("this goes straight to a store; leave out --server, and unset $GANGER_SERVER")
    })
}

/// Makes a file that only its owner can read, and that is deleted unless it is published.
fn draft_beside(path: &Path) -> io::Result<NamedTempFile> {
    // The rename would put the backup in the place of a device or a link.
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a plain file"));
    }
    tempfile::Builder::new().prefix(".ganger-backup-").tempfile_in(folder_of(path)?)
}

/// Puts the draft in its place for good, and returns its size.
fn publish(draft: NamedTempFile, path: &Path) -> io::Result<u64> {
    draft.as_file().sync_all()?;
    let size = draft.persist(path)?.metadata()?.len();
    File::open(folder_of(path)?)?.sync_all()?;
    Ok(size)
}

fn folder_of(path: &Path) -> io::Result<PathBuf> {
    let mut folder = path::absolute(path)?;
    folder.pop();
    Ok(folder)
}
