//! Who owns the files that were written for a container.
//!
//! The files are its user's, unless they are mounted read-only and anybody may read them. Such
//! files are root's, as on Kubernetes: `ssh` refuses a key of mode 644 that is its user's own.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{arguments::Bind, as_root::Streams, root_action::RootAction, runtime::Runtime};

const ROOT: u32 = 0;
const OTHERS_MAY_READ: u32 = 0o004;

/// A container's generated files, by who is to own them.
#[derive(Default)]
pub struct Owners {
    pub users: Vec<PathBuf>,
    roots: Vec<PathBuf>,
}

impl Owners {
    pub fn of(binds: &[Bind]) -> Self {
        let mut owners = Self::default();
        for bind in binds.iter().filter(|bind| bind.generated) {
            let path = PathBuf::from(&bind.source);
            if bind.read_only && is_public(&path) {
                owners.roots.push(path);
            } else {
                owners.users.push(path);
            }
        }
        owners
    }

    /// Changes the owners for a container of Docker's that has not started. Podman does this
    /// itself. All the files are in `scratch`.
    pub fn apply(&self, runtime: &Runtime, container: &str, scratch: &Path) -> io::Result<()> {
        if self.users.is_empty() && self.roots.is_empty() {
            return Ok(());
        }
        let user = if self.users.is_empty() { ROOT } else { user_of(runtime, container)? };
        let mut new_owners = Vec::new();
        for (paths, uid) in [(&self.users, user), (&self.roots, ROOT)] {
            for path in paths {
                new_owners
                    .push((path.strip_prefix(scratch).map_err(io::Error::other)?.into(), uid));
            }
        }
        if rustix::process::geteuid().is_root() {
            RootAction::Give(new_owners).perform(scratch)
        } else {
            runtime.act_as_root(&RootAction::Give(new_owners), scratch, Streams::default())
        }
    }
}

fn is_public(path: &Path) -> bool {
    let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
    path.metadata().is_ok_and(|found| found.permissions().mode() & OTHERS_MAY_READ != 0)
        && entries.all(|entry| is_public(&entry.path()))
}

fn user_of(runtime: &Runtime, container: &str) -> io::Result<u32> {
    let setting =
        runtime.call(&["container", "inspect", "--format={{.Config.User}}", container])?;
    let user = setting.split(':').next().unwrap_or_default();
    if user.is_empty() {
        return Ok(ROOT);
    }
    if let Ok(uid) = user.parse() {
        return Ok(uid);
    }
    // The file comes as an archive, in which zeros lie before the file's first line.
    let passwd =
        runtime.call(&["cp", "--follow-link", &format!("{container}:/etc/passwd"), "-"])?;
    for line in passwd.split(['\n', '\0']) {
        if let [name, _, uid, ..] = line.split(':').collect::<Vec<_>>()[..]
            && name == user
        {
            return uid.parse().map_err(io::Error::other);
        }
    }
    Err(io::Error::other(format!("the image has no user {user:?}")))
}
