//! Saving an SQLite store whose files have been deleted.
//!
//! The controller can still read them. It writes a backup and ends its term in one step, so no
//! commit comes after the backup. The next term begins by building a new store from that, also if
//! it is the next server's.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter},
    path::PathBuf,
};

use ganger_api::Error;
use ganger_client::Home;
use ganger_store::Sqlite;
use tempfile::NamedTempFile;

use crate::{controller::ControllerThread, term::Term};

fn backup_path(home: &Home) -> PathBuf {
    home.path().join("store.rescue")
}

pub fn has_all_files(home: &Home) -> bool {
    Sqlite::FILES.iter().all(|name| home.path().join(name).exists())
}

/// Writes the backup and ends the term. It fails if the backup is not on disk.
pub async fn begin(term: &Term) -> Result<(), Error> {
    let home = term.server.home.clone();
    let rescue = move |thread: &mut ControllerThread| {
        write_backup(&home, thread).map_err(|error| Error::unavailable(format!("{error:#}")))?;
        thread.end_term();
        Ok(())
    };
    term.controller.ask(rescue).await
}

fn write_backup(home: &Home, thread: &mut ControllerThread) -> anyhow::Result<()> {
    let mut out = BufWriter::new(NamedTempFile::new_in(home.path())?);
    ganger_store::backup(thread.controller.store(), &mut out)?;
    let draft = out.into_inner().map_err(io::IntoInnerError::into_error)?;
    draft.as_file().sync_all()?;
    draft.persist(backup_path(home))?;
    Ok(())
}

/// Builds a new store from the backup, and says whether there was one. The store must be closed.
pub fn finish(home: &Home) -> anyhow::Result<bool> {
    let backup = match File::open(backup_path(home)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        opened => opened?,
    };
    let folder = File::open(home.path())?;
    folder.sync_all()?;
    for name in Sqlite::FILES {
        match fs::remove_file(home.path().join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
    }
    let mut store = Sqlite::open_to_restore(home.path())?;
    ganger_store::restore(BufReader::new(backup), &mut store)?;
    store.close();
    fs::remove_file(backup_path(home))?;
    // Were it to come back after a power cut, it would undo the commits that follow.
    folder.sync_all()?;
    Ok(true)
}
