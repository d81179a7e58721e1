//! Deleting folders in which containers have written. Long after a job has ended, the runtime that
//! ran it may be needed for that, so each runtime that an account has used is noted.

use std::{env, fs, io, path::Path, process::exit, time::Duration};

use ganger_linux::{Account, random};

use super::as_account::succeeds_as;
use crate::{
    container::{Runtime, delete_after_containers},
    state::{StateDirs, load_json, make_folder, path_text, store_json},
};

/// The first argument that makes the program delete a folder for its account.
pub const DELETER_ARG: &str = "__delete";
const DELETER_TIMEOUT: Duration = Duration::from_secs(600);

/// Notes that containers of `runtime` may write in these folders, for [`delete_folder`].
pub fn note_runtime(dirs: &StateDirs, runtime: &Runtime) -> io::Result<()> {
    make_folder(&dirs.runtimes())?;
    // Other runners may be noting the same one.
    let draft = dirs.run_dir().join(format!("runtime-{:016x}", random()));
    store_json(&draft, &runtime.without_extras())?;
    fs::rename(draft, dirs.runtimes().join(format!("{:08x}", runtime.fingerprint())))
}

/// Deletes a folder within `dirs`, with all that containers have made in it.
pub fn delete_folder(dirs: &StateDirs, folder: &Path) -> io::Result<()> {
    let notes = fs::read_dir(dirs.runtimes()).into_iter().flatten().flatten();
    let runtimes: Vec<_> = notes.filter_map(|note| load_json(&note.path()).ok()?).collect();
    delete_after_containers(folder, &runtimes)
}

/// Deletes a whole state folder, with all that containers have made in it.
pub fn delete_state_folder(folder: &Path) -> io::Result<()> {
    delete_folder(&StateDirs::of_account(folder), folder)
}

/// [`delete_folder`] for a shared server, which itself runs nothing that a user chose. `own` is
/// the account's folder there.
pub fn delete_as_account(account: &Account, own: &Path, folder: &Path) -> io::Result<()> {
    if succeeds_as(
        account,
        &[DELETER_ARG.into(), path_text(own), path_text(folder)],
        DELETER_TIMEOUT,
    )? {
        Ok(())
    } else {
        Err(io::Error::other(format!("{} may not, even through a container runtime", account.name)))
    }
}

pub fn deleter_main() -> ! {
    let words: Vec<_> = env::args_os().skip(2).collect();
    let [own, folder] = &words[..] else { exit(2) };
    let outcome = delete_folder(&StateDirs::of_account(own.as_ref()), folder.as_ref());
    exit(outcome.is_err().into())
}
