//! What a keeper brings to each of its attempts, and whose rights it uses for them.

use std::{cell::Cell, io, path::Path, rc::Rc};

use ganger_archive::ArchiveStore;
use ganger_engine::{ProcessSettings, RunAs, Umask};
use ganger_linux::{
    Account,
    settings::{Adjustments, Login},
    systemd,
};
use ganger_spec::Env;
use rustix::process::Pid;

use super::log_file::{Copied, LogFile};
use crate::{
    cgroup::Cgroups,
    child::{ExecEnv, Program, SpawnOptions, StartError},
    keeper_id::KeeperId,
    process::OWN_IMAGE,
    protocol::{Template, Work},
    state::{StateDirs, archives_of_account},
    variables::KEEPER_VARIABLE,
};

/// What stays the same across a keeper's attempts of one job: its id, folders and cgroups, and the
/// account and the limits of the job's owner.
///
/// On a shared server the keeper is root, and [`Self::act`] is how it takes on the owner's rights.
pub struct KeeperContext {
    pub keeper: KeeperId,
    /// The server's own folders, which hold the logs.
    pub dirs: StateDirs,
    pub cgroups: Cgroups,
    /// On a shared server, the owner of the present job.
    owner: Option<Owner>,
    /// What gives a process of the present job its umask and resource limits.
    adjustments: Option<Adjustments>,
    umask: Umask,
    pub copied: Rc<Cell<Copied>>,
    /// The count of kills for memory, as last read from the keeper's cgroup.
    memory_kills: Cell<u64>,
}

struct Owner {
    account: Account,
    dirs: StateDirs,
}

impl KeeperContext {
    pub fn new(keeper: KeeperId, dirs: StateDirs, cgroups: Cgroups) -> Self {
        Self {
            keeper,
            dirs,
            cgroups,
            owner: None,
            adjustments: None,
            umask: Umask(0o077),
            copied: Rc::default(),
            memory_kills: Cell::new(0),
        }
    }

    /// Whether the kernel has killed a process of this keeper's for memory since the last call.
    pub fn has_new_memory_kills(&self) -> bool {
        let count = self.cgroups.memory_kills();
        self.memory_kills.replace(count) < count
    }

    /// Prepares to run attempts of the template's job, as its owner and with its limits.
    pub fn enter_job(&mut self, template: &Template) -> io::Result<()> {
        let prepare = |run_as: &RunAs| {
            let account = Account::for_job(run_as)?;
            account.provide_folder(run_as.folder.as_ref())?;
            systemd::ensure_lingering(
                &account,
                matches!(template.work, Work::Pod { contained: true, .. }),
            );
            if let Some(id) = &template.snapshot {
                let archive = ArchiveStore::new(self.dirs.log_dir()).open_snapshot(id)?;
                let theirs = archives_of_account(run_as, template.job);
                account.act(|| theirs.copy_snapshot(id, archive))?;
            }
            io::Result::Ok(Owner { account, dirs: StateDirs::of_account(run_as.folder.as_ref()) })
        };
        self.owner = template.run_as.as_ref().map(prepare).transpose()?;
        let settings = self.settings_for(template);
        self.adjustments = Some(Adjustments::towards(&settings));
        self.umask = settings.umask;
        Ok(())
    }

    fn settings_for(&self, template: &Template) -> ProcessSettings {
        match (template.settings.clone(), &self.owner) {
            (Some(settings), None) => settings,
            (Some(mut settings), Some(Owner { account, .. })) => {
                Login::of(account).confine(&mut settings);
                settings
            }
            (None, Some(Owner { account, .. })) => Login::of(account).settings(),
            (None, None) => Login::of_this_account().settings(),
        }
    }

    /// The options for a process of the present job: a task, a probe or a runner.
    pub fn spawn_options(&self) -> SpawnOptions<'_> {
        SpawnOptions { adjustments: self.adjustments.as_ref(), ..SpawnOptions::default() }
    }

    /// Does `work` with the rights of the job's owner. All that touches a path which the task could
    /// have chosen or changed goes through here.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.owner {
            Some(Owner { account, .. }) => account.act(work),
            None => work(),
        }
    }

    /// Opens a task's `log`, as the job's owner would have.
    pub fn open_log_file(&self, path: &Path) -> io::Result<LogFile> {
        let account = self.owner.as_ref().map(|owner| owner.account.clone());
        LogFile::open(path, account, self.umask, Rc::clone(&self.copied))
    }

    /// The folders for checkpoints, and for all that a runner keeps.
    pub fn task_dirs(&self) -> &StateDirs {
        self.owner.as_ref().map_or(&self.dirs, |owner| &owner.dirs)
    }

    /// Starts our own program with these arguments, for the job's owner.
    pub fn spawn_subprocess(
        &self,
        words: Vec<String>,
        options: SpawnOptions,
    ) -> Result<Pid, StartError> {
        let program = Program::Exact([vec![OWN_IMAGE.into()], words].concat());
        let marker = Env::from([(KEEPER_VARIABLE.into(), self.keeper.to_string())]);
        self.act(|| ExecEnv::new(Env::new(), "/".into()).spawn(&program, &marker, options))
    }
}
