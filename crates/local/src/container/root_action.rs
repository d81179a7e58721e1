//! What is done in a folder as the containers' root, when our own rights have not been enough.
//!
//! No file that a task made changes hands, since a later container may need it to be its own.

use std::{
    env,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind},
    os::{fd::AsFd, unix::fs::lchown},
    path::{Path, PathBuf},
    process::exit,
};

use ganger_archive::{Root, delete, outputs};
use ganger_spec::Patterns;
use serde::{Deserialize, Serialize};

use super::{as_root::Streams, runtime::Runtime};
use crate::state::restore_snapshot;

/// The first argument that makes the program perform a [`RootAction`].
pub const ROOT_ACTION_ARG: &str = "__chore";

/// Work on one folder, to which all paths are relative. A runner of an earlier release may ask this
/// program for an action, so variants may only be added.
#[derive(Debug, Serialize, Deserialize)]
pub enum RootAction {
    /// Deletes all that the folder holds.
    Empty,
    /// Writes an archive of outputs to the standard output.
    PackOutputs { base: PathBuf, patterns: Vec<String> },
    /// Restores the working folder in a job's folder, from the archive on the standard input.
    RestoreSnapshot,
    /// Gives each path, with all below it, to the user with that id.
    Give(Vec<(PathBuf, u32)>),
}

impl Runtime {
    /// Has a fresh image of our program perform the action, with the rights of the containers'
    /// root.
    pub fn act_as_root(
        &self,
        action: &RootAction,
        folder: &Path,
        streams: Streams,
    ) -> io::Result<()> {
        self.run_as_root(&[ROOT_ACTION_ARG, &serde_json::to_string(action)?], folder, streams)
    }
}

/// Deletes a folder of ours in which the containers of any of `runtimes` may have written.
pub fn delete_after_containers(folder: &Path, runtimes: &[Runtime]) -> io::Result<()> {
    let mut outcome = match delete(folder) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
        outcome => return outcome,
    };
    for runtime in runtimes {
        let emptied = runtime.act_as_root(&RootAction::Empty, folder, Streams::default());
        outcome = emptied.and_then(|()| delete(folder));
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

pub fn root_action_main() -> ! {
    let words: Vec<_> = env::args_os().skip(2).collect();
    let [action, folder] = &words[..] else { exit(2) };
    let Ok(action) = serde_json::from_slice::<RootAction>(action.as_encoded_bytes()) else {
        exit(2)
    };
    if let Err(error) = action.perform(folder.as_ref()) {
        eprintln!("Error: {error}");
        exit(1);
    }
    exit(0)
}

impl RootAction {
    pub(super) fn perform(&self, folder: &Path) -> io::Result<()> {
        match self {
            Self::Empty => empty(folder),
            Self::PackOutputs { base, patterns } => pack_outputs(folder, base, patterns),
            Self::RestoreSnapshot => {
                restore_snapshot(io::stdin().as_fd().try_clone_to_owned()?.into(), folder, true)
            }
            Self::Give(new_owners) => {
                for (path, uid) in new_owners {
                    chown_tree(&folder.join(path), *uid)?;
                }
                Ok(())
            }
        }
    }
}

fn empty(folder: &Path) -> io::Result<()> {
    let mut outcome = Ok(());
    for entry in fs::read_dir(folder)? {
        outcome = outcome.and(delete(&entry?.path()));
    }
    outcome
}

fn pack_outputs(folder: &Path, base: &Path, patterns: &[String]) -> io::Result<()> {
    let root = Root::open(folder)?.folder(base)?;
    let found = outputs::find(&root, &Patterns::new(patterns).map_err(io::Error::other)?)?;
    if let Some(path) = found.unreadable.iter().chain(&found.unsearched).next() {
        return Err(io::Error::other(format!("a container's root may not read {path:?} either")));
    }
    let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    outputs::pack(&root, &found.paths, BufWriter::new(out))
}

/// Changes the owner of files that we wrote, and that no task has had yet.
fn chown_tree(path: &Path, uid: u32) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(path)? {
            chown_tree(&entry?.path(), uid)?;
        }
    }
    lchown(path, Some(uid), None)
}
