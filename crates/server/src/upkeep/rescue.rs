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

use crate::{app::App, driver::Driver};

fn backup_path(home: &Home) -> PathBuf {
    home.path().join("store.rescue")
}

pub fn has_all_files(home: &Home) -> bool {
    Sqlite::FILES.iter().all(|name| home.path().join(name).exists())
}

pub async fn begin(app: &App) -> Result<(), Error> {
    let home = app.host.home.clone();
    let rescue = move |driver: &mut Driver| {
        write_backup(&home, driver).map_err(|error| Error::unavailable(format!("{error:#}")))?;
        driver.end_term();
        Ok(())
    };
    app.driver.ask(rescue).await
}

fn write_backup(home: &Home, driver: &mut Driver) -> anyhow::Result<()> {
    let mut out = BufWriter::new(NamedTempFile::new_in(home.path())?);
    ganger_store::backup(driver.control.store(), &mut out)?;
    let draft = out.into_inner().map_err(io::IntoInnerError::into_error)?;
    draft.as_file().sync_all()?;
    draft.persist(backup_path(home))?;
    Ok(())
}

/// Says whether there was a rescue to finish. The store must be closed.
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
