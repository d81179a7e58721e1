//! Acting as another Unix account, which a shared server does for all that a user asks of it.
//!
//! A thread takes on only the account's effective ids. Its real ones stay root's, so the account
//! can neither signal nor trace it, and it can change back. A child gives those up too.

use std::{
    ffi::CString,
    fs::{self, DirBuilder},
    io::{self, ErrorKind},
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, lchown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use ganger_core::RunAs;
use nix::unistd::{Group, User, getgrouplist};
use rustix::{
    process::{Gid, Uid, getegid, geteuid, getgroups},
    thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid},
};

/// A Unix account and its groups, as the user database had them when it was looked up. A look-up
/// may block, as the database can be on the network.
#[derive(Debug, Clone)]
pub struct Account {
    pub name: String,
    pub home: PathBuf,
    pub uid: Uid,
    pub gid: Gid,
    pub groups: Vec<Gid>,
}

impl Account {
    pub fn of_uid(uid: u32) -> io::Result<Self> {
        Self::of_user(User::from_uid(uid.into())?, &format!("with the uid {uid}"))
    }

    /// The account that this process runs as.
    pub fn current() -> io::Result<Self> {
        Self::of_uid(geteuid().as_raw())
    }

    pub fn named(name: &str) -> io::Result<Self> {
        Self::of_user(User::from_name(name)?, &format!("{name:?}"))
    }

    /// The account that a job runs as. This fails if its uid has since been given to somebody else.
    pub fn for_job(run_as: &RunAs) -> io::Result<Self> {
        let account = Self::of_uid(run_as.uid)?;
        if account.name != run_as.name {
            return Err(io::Error::other(format!("the account {:?} is gone", run_as.name)));
        }
        Ok(account)
    }

    fn of_user(user: Option<User>, wanted: &str) -> io::Result<Self> {
        let user = user.ok_or_else(|| io::Error::other(format!("there is no account {wanted}")))?;
        let groups = getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
        Ok(Self {
            name: user.name,
            home: user.dir,
            uid: Uid::from_raw(user.uid.as_raw()),
            gid: Gid::from_raw(user.gid.as_raw()),
            groups: groups.into_iter().map(|group| Gid::from_raw(group.as_raw())).collect(),
        })
    }

    pub fn uid(&self) -> u32 {
        self.uid.as_raw()
    }

    pub fn is_in_group(&self, name: &str) -> bool {
        let group = Group::from_name(name).ok().flatten();
        group.is_some_and(|group| self.groups.contains(&Gid::from_raw(group.gid.as_raw())))
    }

    /// The names of its groups. Each is a look-up.
    pub fn group_names(&self) -> Vec<String> {
        let named =
            self.groups.iter().filter_map(|gid| Group::from_gid(gid.as_raw().into()).ok()?);
        named.map(|group| group.name).collect()
    }

    /// What a job stores of the account. `users` holds the folders of all accounts.
    pub fn run_as(&self, users: &Path) -> RunAs {
        let folder = users.join(self.uid().to_string()).to_string_lossy().into_owned();
        RunAs { uid: self.uid(), name: self.name.clone(), folder }
    }

    /// Runs `work` on this thread with the account's rights. `work` must start no thread, and no
    /// child but through the local engine's `spawn`.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        let uid = geteuid();
        let gid = getegid();
        let groups = getgroups().unwrap_or_default();
        // Going on with the wrong rights would be worse than ending here.
        set_thread_groups(&self.groups)
            .and_then(|()| set_thread_res_gid(None, self.gid, None))
            .and_then(|()| set_thread_res_uid(None, self.uid, None))
            .expect("root can act as any account");
        let outcome = work();
        set_thread_res_uid(None, uid, None)
            .and_then(|()| set_thread_res_gid(None, gid, None))
            .and_then(|()| set_thread_groups(&groups))
            .expect("the real ids are still root's");
        outcome
    }

    /// Has `command` become the account for good, and only then enter its folder.
    #[allow(unsafe_code)]
    pub fn confine(&self, command: &mut Command, workdir: &Path) {
        let Self { uid, gid, groups, .. } = self.clone();
        let workdir = CString::new(workdir.as_os_str().as_encoded_bytes());
        // SAFETY: the closure makes bare system calls, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                set_thread_groups(&groups)?;
                set_thread_res_gid(gid, gid, gid)?;
                set_thread_res_uid(uid, uid, uid)?;
                let workdir = workdir.as_deref().map_err(|_| ErrorKind::InvalidInput)?;
                Ok(rustix::process::chdir(workdir)?)
            });
        }
    }

    /// Makes `folder` if need be, and gives it to the account. The folder above must be root's, so
    /// that the account cannot have put anything else in its place.
    pub fn provide_folder(&self, folder: &Path) -> io::Result<()> {
        match DirBuilder::new().mode(0o700).create(folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ if folder.metadata()?.uid() == self.uid() => Ok(()),
            _ => lchown(folder, Some(self.uid()), Some(self.gid.as_raw())),
        }
    }
}

/// Each account that has a folder in `users`, with that folder.
pub fn with_folders(users: Option<&Path>) -> impl Iterator<Item = (Account, PathBuf)> + use<> {
    let entries = users.and_then(|users| fs::read_dir(users).ok()).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let uid = entry.file_name().to_str()?.parse().ok()?;
        Some((Account::of_uid(uid).ok()?, entry.path()))
    })
}
