//! A job's own working folder: putting its snapshot there before an attempt, and keeping the
//! attempt's outputs after it. The runner does both, with the rights of the task.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use ganger_archive::{Root, Shelf, Source, Stamps, outputs, publish, snapshot};
use ganger_core::{Exit, RunAs, Start};
use ganger_spec::{JobId, Patterns, SnapshotId, WORK_FOLDER};
use ganger_wiring::Identity;
use serde::{Deserialize, Serialize};

use super::{Blueprint, Places, mounts::ANY_USER, places::make_folder, say};
use crate::{
    checkpoints,
    container::Bind,
    launch::{text, within},
    process::BootId,
    start_error::StartError,
};

const SHELF: &str = "shelf";

/// For a task that has a snapshot or outputs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Cargo {
    snapshot: Option<SnapshotId>,
    pub outputs: Vec<String>,
    job_workdir: Option<String>,
    task_workdir: Option<String>,
    /// What `outputs` are relative to in a container.
    base: PathBuf,
    has_containers: bool,
    /// Its runner is not the server's account, and has no way to the server's shelf.
    has_own_shelf: bool,
}

impl Cargo {
    pub fn of(start: &Start) -> Option<Self> {
        let (submission, task) = (&start.plan.submission, start.plan.task(start.task));
        start.has_cargo().then(|| Self {
            snapshot: submission.snapshot.clone(),
            outputs: task.outputs.clone(),
            job_workdir: submission.spec.workdir.clone(),
            task_workdir: task.workdir.clone(),
            base: submission.spec.outputs_base(task.workdir.as_deref()),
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
    cargo: &'a Cargo,
    blueprint: &'a Blueprint,
    identity: &'a Identity,
    places: &'a Places,
}

impl<'a> Workspace<'a> {
    pub fn new(
        blueprint: &'a Blueprint,
        identity: &'a Identity,
        places: &'a Places,
    ) -> Option<Self> {
        Some(Self { cargo: blueprint.cargo.as_ref()?, blueprint, identity, places })
    }

    fn place(&self, name: &str) -> PathBuf {
        place(self.places, self.identity.job, name)
    }

    fn shelf(&self) -> Shelf {
        match self.cargo.has_own_shelf {
            true => Shelf::new(&self.place(SHELF)),
            false => Shelf::new(self.places.log_dir()),
        }
    }

    pub fn prepare(&self) -> Result<(), StartError> {
        if self.cargo.snapshot.is_none() && !self.blueprint.own.contained {
            return Ok(());
        }
        let (folder, mode) =
            (self.place("work"), if self.cargo.has_containers { ANY_USER } else { 0o755 });
        let made = make_folder(&folder)
            .and_then(|()| fs::set_permissions(&folder, Permissions::from_mode(mode)));
        made.map_err(|error| StartError::io("cannot make the working folder", &error))?;
        let restored = self.cargo.snapshot.as_ref().map_or(Ok(()), |it| self.restore(it, &folder));
        restored.map_err(|error| StartError::io("cannot unpack the snapshot", &error))
    }

    fn restore(&self, id: &SnapshotId, folder: &Path) -> io::Result<()> {
        let archive = self.shelf().open_snapshot(id)?;
        let turn = File::create(self.place("work.lock"))?;
        turn.lock()?;
        // The files are not synced, so what was known before a reboot says nothing of them.
        let (path, boot) = (self.place("work.stamps"), BootId::current()?);
        let known = fs::read(&path).ok().and_then(|it| postcard::from_bytes(&it).ok());
        let known =
            known.and_then(|(then, stamps): (BootId, Stamps)| (then == boot).then_some(stamps));
        match snapshot::restore(archive, folder, known, self.cargo.has_containers)? {
            Some(now) => {
                fs::write(path, postcard::to_stdvec(&(boot, now)).map_err(io::Error::other)?)
            }
            None => Ok(()),
        }
    }

    /// Gives a container the folder, and returns where it starts.
    pub fn mount(&self, binds: &mut Vec<Bind>, workdir: Option<&str>) -> String {
        let (source, at) = (text(&self.place("work")), WORK_FOLDER.into());
        binds.retain(|bind| bind.at != at);
        binds.push(Bind { source, at, read_only: false, generated: false });
        within(&within(WORK_FOLDER, self.cargo.job_workdir.as_deref()), workdir)
    }

    /// Once the attempt's processes are gone. Says in its log what it could not keep.
    pub fn keep_outputs(&self, attempt: u32) -> Result<(), Exit> {
        self.collect(attempt).map_err(|error| {
            say(format_args!("cannot keep the outputs: {error}"));
            Exit::OutputsNotKept(error.to_string())
        })
    }

    fn collect(&self, attempt: u32) -> io::Result<()> {
        let Cargo { outputs, task_workdir, base, .. } = self.cargo;
        let patterns = Patterns::new(outputs).map_err(io::Error::other)?;
        let root = match self.blueprint.own.contained {
            true => Root::open(&self.place("work")).and_then(|work| work.folder(base)),
            false => {
                Root::open(within(&self.blueprint.job_folder, task_workdir.as_deref()).as_ref())
            }
        };
        let (shelf, job) = (self.shelf(), self.identity.job);
        let draft = shelf.draft_outputs(job)?;
        let kept = match root {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Vec::new()
            }
            root => outputs::collect(&root?, &patterns, BufWriter::new(draft.as_file()), |it| {
                say(format_args!("may not look for outputs in {it:?}"));
            })?,
        };
        patterns.unmatched(&kept).for_each(|it| say(format_args!("no output matches {it:?}")));
        let source = Source { task: self.blueprint.task, index: self.identity.index, attempt };
        publish(draft, &shelf.outputs(job, source))?;
        if self.cargo.has_own_shelf {
            self.sync_way_to_shelf()?;
        }
        Ok(())
    }

    /// An account's shelf lies in folders that may be as new as the job, and the outputs are
    /// on the disk only when those are.
    fn sync_way_to_shelf(&self) -> io::Result<()> {
        let account_folder = self.places.log_dir().parent().unwrap_or(Path::new("/"));
        for folder in self.place(SHELF).ancestors().skip(1) {
            File::open(folder)?.sync_all()?;
            if !folder.starts_with(account_folder) {
                break;
            }
        }
        Ok(())
    }
}
