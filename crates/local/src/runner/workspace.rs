//! A job's own working folder, with its snapshot. The runner provides it, with the task's rights.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use ganger_archive::ArchiveStore;
use ganger_linux::lock;
use ganger_spec::WORK_FOLDER;
use ganger_task_env::Identity;

use super::mounts::ANY_USER;
use crate::{
    child::StartError,
    container::{Bind, RootAction, Streams},
    pod::{PodSpec, Transfers},
    state::{
        ARCHIVES_FOLDER, StateDirs, checkpoints, job_path, make_folder, path_text,
        restore_snapshot, within,
    },
};

/// One attempt's use of its job's working folder, which the job's attempts on this machine share.
pub struct Workspace<'a> {
    pub(super) transfers: &'a Transfers,
    pub(super) spec: &'a PodSpec,
    pub(super) identity: &'a Identity,
    pub(super) dirs: &'a StateDirs,
    /// A locked file, which tells the job's other attempts that the folder is in use.
    presence: Option<File>,
}

impl<'a> Workspace<'a> {
    /// Returns `None` for a task with neither a snapshot nor outputs.
    pub fn new(spec: &'a PodSpec, identity: &'a Identity, dirs: &'a StateDirs) -> Option<Self> {
        Some(Self { transfers: spec.transfers.as_ref()?, spec, identity, dirs, presence: None })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        job_path(self.dirs, self.identity.job, name)
    }

    /// Where the job's snapshot and outputs are kept.
    pub(super) fn archives(&self) -> ArchiveStore {
        if self.transfers.has_own_archives {
            ArchiveStore::new(&self.path(ARCHIVES_FOLDER))
        } else {
            ArchiveStore::new(self.dirs.log_dir())
        }
    }

    /// Makes the folder, and restores the snapshot in it unless another attempt is using it.
    pub fn prepare(&mut self) -> Result<(), StartError> {
        if self.transfers.snapshot.is_none() && !self.spec.own.contained {
            return Ok(());
        }
        let unmade = |error| StartError::io("cannot make the working folder", &error);
        make_folder(&self.path("work")).map_err(unmade)?;
        let setup_lock = File::create(self.path("work.lock")).map_err(unmade)?;
        setup_lock.lock().map_err(unmade)?;
        let mut options = File::options();
        let presence = options.read(true).append(true).create(true).open(self.path("work.users"));
        let presence = presence.map_err(unmade)?;
        // An attempt that runs must not find its files changed, so then all stays as it is.
        if !lock::is_held_by_others(&presence, 0..1).map_err(unmade)? {
            self.open_up().map_err(unmade)?;
            self.restore().map_err(|error| StartError::io("cannot unpack the snapshot", &error))?;
        }
        lock::share(&presence, 0..1).map_err(unmade)?;
        self.presence = Some(presence);
        Ok(())
    }

    fn open_up(&self) -> io::Result<()> {
        let mode = if self.transfers.has_containers { ANY_USER } else { 0o755 };
        match fs::set_permissions(self.path("work"), Permissions::from_mode(mode)) {
            // A container has given the folder to one of its users.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            outcome => outcome,
        }
    }

    fn restore(&self) -> io::Result<()> {
        let Some(id) = &self.transfers.snapshot else { return Ok(()) };
        let of_job = checkpoints(self.dirs.log_dir(), self.identity.job);
        let archive = || self.archives().open_snapshot(id);
        let outcome = restore_snapshot(archive()?, &of_job, self.transfers.has_containers);
        match (outcome, &self.spec.runtime) {
            (Err(error), Some(runtime)) if error.kind() == ErrorKind::PermissionDenied => {
                let streams = Streams { input: Some(archive()?), output: None };
                runtime.act_as_root(&RootAction::RestoreSnapshot, &of_job, streams)
            }
            (outcome, _) => outcome,
        }
    }

    /// Gives a container the folder, and returns where it starts.
    pub fn mount(&self, binds: &mut Vec<Bind>, workdir: Option<&str>) -> String {
        let source = path_text(&self.path("work"));
        let at = WORK_FOLDER.into();
        binds.retain(|bind| bind.at != at);
        binds.push(Bind { source, at, read_only: false, generated: false });
        within(&within(WORK_FOLDER, self.transfers.job_workdir.as_deref()), workdir)
    }
}
