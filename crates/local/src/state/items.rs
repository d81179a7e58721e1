//! The files to which attempts write items, for other tasks to fan out over.
//!
//! Each attempt has a folder of its own among its job's checkpoints, so that a task may also move a
//! file into place, and a container can be given the folder.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use ganger_archive::{Root, Source};
use ganger_engine::{ITEMS_FILE, ItemsRequest, read_items};
use ganger_linux::Account;
use ganger_spec::{ItemList, JobId};

use super::{StateDirs, job_path, make_folder};

/// The folder of one attempt's items.
pub struct ItemsFolder(pub PathBuf);

impl ItemsFolder {
    pub fn of(dirs: &StateDirs, job: JobId, Source { task, index, attempt }: Source) -> Self {
        Self(job_path(dirs, job, "items").join(format!("{}.{index}.{attempt}", task.0)))
    }

    pub fn file(&self) -> PathBuf {
        self.0.join(ITEMS_FILE)
    }

    /// Makes the file, and leaves it empty. A file that is missing later is therefore no empty list.
    pub fn make(&self) -> io::Result<()> {
        make_folder(&self.0)?;
        fs::write(self.file(), "")
    }

    /// Lets a container's user write. The folders above stay closed to the machine's other users.
    pub fn open_to_any_user(&self) -> io::Result<()> {
        fs::set_permissions(&self.0, Permissions::from_mode(0o777))?;
        fs::set_permissions(self.file(), Permissions::from_mode(0o666))
    }

    /// Puts the items on the disk. That must come before the attempt's end is noted, or a loss of
    /// power could leave a success with fewer items.
    pub fn sync(&self) -> io::Result<()> {
        self.open()?.sync_all()?;
        // This reaches as far up as folders may have been made for the file: the state folder.
        for folder in self.0.ancestors().take(5) {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }

    /// The task may have put anything in the file's place, so no link is followed.
    fn open(&self) -> io::Result<File> {
        Root::open(&self.0)?.file(Path::new(ITEMS_FILE))
    }
}

/// Reads an attempt's items with its owner's rights, which may block. `dirs` are the server's.
pub fn items_of(dirs: &StateDirs, request: &ItemsRequest) -> Result<ItemList, String> {
    let source = Source { task: request.task, index: request.index, attempt: request.number };
    let read = |dirs| read_items(ItemsFolder::of(dirs, request.job, source).open());
    match &request.run_as {
        Some(run_as) => {
            let account = Account::for_job(run_as).map_err(|error| error.to_string())?;
            let theirs = StateDirs::of_account(run_as.folder.as_ref());
            account.act(|| read(&theirs))
        }
        None => read(dirs),
    }
}
