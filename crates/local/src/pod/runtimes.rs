//! The container runtimes that an account has used. Long after a job has ended, one of them may
//! be needed to delete what its containers made.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::exit,
    time::Duration,
};

use ganger_linux::{Account, random};

use super::{
    Places,
    cleanup::succeeds_as,
    places::{load, make_folder, store},
};
use crate::{
    container::{Runtime, delete_after_containers},
    launch::text,
};

/// The first argument that makes the program delete a folder for its account.
pub const DELETER_ARG: &str = "__delete";
const DELETER_PATIENCE: Duration = Duration::from_secs(600);

impl Places {
    fn runtimes(&self) -> PathBuf {
        self.run_dir().join("runtimes")
    }

    pub(super) fn note_runtime(&self, runtime: &Runtime) -> io::Result<()> {
        make_folder(&self.runtimes())?;
        // Other runners may be noting the same one.
        let draft = self.run_dir().join(format!("runtime-{:016x}", random()));
        store(&draft, &runtime.without_extras())?;
        fs::rename(draft, self.runtimes().join(format!("{:08x}", runtime.fingerprint())))
    }

    /// Deletes one of these places' folders, with all that containers have made in it.
    pub fn delete(&self, folder: &Path) -> io::Result<()> {
        let notes = fs::read_dir(self.runtimes()).into_iter().flatten().flatten();
        let runtimes: Vec<_> = notes.filter_map(|note| load(&note.path()).ok()?).collect();
        delete_after_containers(folder, &runtimes)
    }
}

pub fn delete_state_folder(folder: &Path) -> io::Result<()> {
    Places::of_account(folder).delete(folder)
}

/// [`Places::delete`] for a shared server, which itself runs nothing that a user chose. `own` is
/// the account's folder there.
pub fn delete_as_account(account: &Account, own: &Path, folder: &Path) -> io::Result<()> {
    if succeeds_as(account, &[DELETER_ARG.into(), text(own), text(folder)], DELETER_PATIENCE)? {
        Ok(())
    } else {
        Err(io::Error::other(format!("{} may not, even through a container runtime", account.name)))
    }
}

pub fn deleter_main() -> ! {
    let words: Vec<_> = env::args_os().skip(2).collect();
    let [own, folder] = &words[..] else { exit(2) };
    exit(Places::of_account(own.as_ref()).delete(folder.as_ref()).is_err().into())
}
