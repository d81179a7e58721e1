//! A job's own working folder, with its snapshot. The runner provides it, with the task's rights.

use std::{
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use ganger_archive::{Shelf, Stamps, snapshot};
use ganger_engine::{RunAs, Start};
use ganger_linux::{BootId, lock};
use ganger_spec::{JobId, SnapshotId, WORK_FOLDER};
use ganger_task_env::Identity;
use serde::{Deserialize, Serialize};

use super::{Blueprint, Places, mounts::ANY_USER, places::make_folder};
use crate::{
    checkpoints,
    container::{Bind, Chore, Streams},
    launch::{inherited, text, within},
    start_error::StartError,
};

pub const SHELF: &str = "shelf";

/// For a task that has a snapshot or outputs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cargo {
    snapshot: Option<SnapshotId>,
    pub outputs: Vec<String>,
    job_workdir: Option<String>,
    pub(super) task_workdir: Option<String>,
    /// What `outputs` are relative to in a container.
    pub(super) base: PathBuf,
    /// What those that begin with `~` are relative to, on the host.
    #[serde(default)]
    pub(super) home: PathBuf,
    has_containers: bool,
    /// Its runner is not the server's account, and has no way to the server's shelf.
    pub(super) has_own_shelf: bool,
}

impl Cargo {
    pub fn of(start: &Start) -> Option<Self> {
        let (submission, task) = (&start.plan.submission, start.plan.task(start.task));
        start.has_files_to_move().then(|| Self {
            snapshot: submission.snapshot.clone(),
            outputs: task.outputs.clone(),
            job_workdir: submission.spec.workdir.clone(),
            task_workdir: task.workdir.clone(),
            base: submission.spec.outputs_base(task.workdir.as_deref()),
            home: inherited(submission).remove("HOME").unwrap_or_default().into(),
            has_containers: submission.runtime.is_some(),
            has_own_shelf: submission.run_as.is_some(),
        })
    }
}

/// No task's name has an `@`, so these are no replica's checkpoints. They go with the job.
fn place(places: &Places, job: JobId, name: &str) -> PathBuf {
    checkpoints(places.log_dir(), job).join(format!("@{name}"))
}

/// Where a job of a shared server has its copy of the snapshot, and its outputs. Only that
/// account's rights may be used there.
pub fn shelf_of_account(run_as: &RunAs, job: JobId) -> Shelf {
    Shelf::new(&place(&Places::of_account(run_as.folder.as_ref()), job, SHELF))
}

impl Blueprint {
    /// Lets the copy of the snapshot stand for the submitter's folder.
    pub(super) fn move_to_snapshot(&mut self, places: &Places, job: JobId) {
        if let Some(cargo) = self.cargo.as_ref().filter(|cargo| cargo.snapshot.is_some()) {
            self.folder = text(&place(places, job, "work"));
            self.job_folder = within(&self.folder, cargo.job_workdir.as_deref());
        }
    }

    pub fn has_outputs(&self) -> bool {
        self.cargo.as_ref().is_some_and(|cargo| !cargo.outputs.is_empty())
    }
}

pub struct Workspace<'a> {
    pub(super) cargo: &'a Cargo,
    pub(super) blueprint: &'a Blueprint,
    pub(super) identity: &'a Identity,
    pub(super) places: &'a Places,
    /// Its lock tells the job's other attempts that the folder is in use.
    presence: Option<File>,
}

impl<'a> Workspace<'a> {
    pub fn new(
        blueprint: &'a Blueprint,
        identity: &'a Identity,
        places: &'a Places,
    ) -> Option<Self> {
        Some(Self { cargo: blueprint.cargo.as_ref()?, blueprint, identity, places, presence: None })
    }

    pub(super) fn place(&self, name: &str) -> PathBuf {
        place(self.places, self.identity.job, name)
    }

    pub(super) fn shelf(&self) -> Shelf {
        match self.cargo.has_own_shelf {
            true => Shelf::new(&self.place(SHELF)),
            false => Shelf::new(self.places.log_dir()),
        }
    }

    pub fn prepare(&mut self) -> Result<(), StartError> {
        if self.cargo.snapshot.is_none() && !self.blueprint.own.contained {
            return Ok(());
        }
        let unmade = |error| StartError::io("cannot make the working folder", &error);
        make_folder(&self.place("work")).map_err(unmade)?;
        let turn = File::create(self.place("work.lock")).map_err(unmade)?;
        turn.lock().map_err(unmade)?;
        let mut options = File::options();
        let presence = options.read(true).append(true).create(true).open(self.place("work.users"));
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
        let mode = if self.cargo.has_containers { ANY_USER } else { 0o755 };
        match fs::set_permissions(self.place("work"), Permissions::from_mode(mode)) {
            // A container has given the folder to one of its users.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
            outcome => outcome,
        }
    }

    fn restore(&self) -> io::Result<()> {
        let Some(id) = &self.cargo.snapshot else { return Ok(()) };
        let of_job = checkpoints(self.places.log_dir(), self.identity.job);
        let archive = || self.shelf().open_snapshot(id);
        let outcome = restore_snapshot(archive()?, &of_job, self.cargo.has_containers);
        match (outcome, &self.blueprint.runtime) {
            (Err(error), Some(runtime)) if error.kind() == ErrorKind::PermissionDenied => {
                let streams = Streams { input: Some(archive()?), output: None };
                runtime.do_chore(&Chore::RestoreSnapshot, &of_job, streams)
            }
            (outcome, _) => outcome,
        }
    }

    /// Gives a container the folder, and returns where it starts.
    pub fn mount(&self, binds: &mut Vec<Bind>, workdir: Option<&str>) -> String {
        let (source, at) = (text(&self.place("work")), WORK_FOLDER.into());
        binds.retain(|bind| bind.at != at);
        binds.push(Bind { source, at, read_only: false, generated: false });
        within(&within(WORK_FOLDER, self.cargo.job_workdir.as_deref()), workdir)
    }
}

/// Makes the snapshot's files what they were, in the working folder that lies in `of_job`.
pub fn restore_snapshot(archive: File, of_job: &Path, for_any_user: bool) -> io::Result<()> {
    // The files are not synced, so what was known before a reboot says nothing of them.
    let (path, boot) = (of_job.join("@work.stamps"), BootId::current()?);
    let known = fs::read(&path).ok().and_then(|it| postcard::from_bytes(&it).ok());
    let known = known.and_then(|(then, stamps): (BootId, Stamps)| (then == boot).then_some(stamps));
    if let Some(now) = snapshot::restore(archive, &of_job.join("@work"), known, for_any_user)? {
        // A container's root may have written the last.
        let _ = fs::remove_file(&path);
        fs::write(path, postcard::to_stdvec(&(boot, now)).map_err(io::Error::other)?)?;
    }
    Ok(())
}
