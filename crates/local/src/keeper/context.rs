//! What a keeper brings to each of its attempts, and whose rights it uses for them.

use std::{cell::Cell, io};

use ganger_archive::Shelf;
use ganger_engine::{ProcessSettings, RunAs};
use ganger_linux::{
    Account,
    settings::{Adjustments, Login},
    systemd,
};
use ganger_spec::Env;
use rustix::process::Pid;

use crate::{
    cgroup::Cgroups,
    child::{ExecEnv, Program, SpawnOptions, StartError},
    keeper_id::KeeperId,
    process::OWN_IMAGE,
    protocol::{Template, Work},
    state::{StateDirs, shelf_of_account},
    variables::KEEPER_VARIABLE,
};

pub struct KeeperContext {
    pub keeper: KeeperId,
    /// The server's own, which hold the logs.
    pub dirs: StateDirs,
    pub cgroups: Cgroups,
    /// On a shared server, the owner of the present job.
    owner: Option<(Account, StateDirs)>,
    /// What gives a process of the present job its umask and resource limits.
    adjustments: Option<Adjustments>,
    /// As last read from the keeper's cgroup.
    memory_kills: Cell<u64>,
}

impl KeeperContext {
    pub fn new(keeper: KeeperId, dirs: StateDirs, cgroups: Cgroups) -> Self {
        Self { keeper, dirs, cgroups, owner: None, adjustments: None, memory_kills: Cell::new(0) }
    }

    /// Whether the kernel has killed a process of this keeper's for memory since the last call.
    pub fn has_new_memory_kills(&self) -> bool {
        let count = self.cgroups.memory_kills();
        self.memory_kills.replace(count) < count
    }

    pub fn receive(&mut self, template: &Template) -> io::Result<()> {
        let prepare = |run_as: &RunAs| {
            let account = Account::for_job(run_as)?;
            account.provide_folder(run_as.folder.as_ref())?;
            systemd::keep_logged_in(
                &account,
                matches!(template.work, Work::Pod { contained: true, .. }),
            );
            if let Some(id) = &template.snapshot {
                let (archive, theirs) = (
                    Shelf::new(self.dirs.log_dir()).open_snapshot(id)?,
                    shelf_of_account(run_as, template.job),
                );
                account.act(|| theirs.take_copy(id, archive))?;
            }
            io::Result::Ok((account, StateDirs::of_account(run_as.folder.as_ref())))
        };
        self.owner = template.run_as.as_ref().map(prepare).transpose()?;
        self.adjustments = Some(Adjustments::towards(&self.settings_for(template)));
        Ok(())
    }

    fn settings_for(&self, template: &Template) -> ProcessSettings {
        match (template.settings.clone(), &self.owner) {
            (Some(settings), None) => settings,
            (Some(mut settings), Some((account, _))) => {
                Login::of(account).confine(&mut settings);
                settings
            }
            (None, Some((account, _))) => Login::of(account).settings(),
            (None, None) => Login::of_this_account().settings(),
        }
    }

    /// For a process of the present job: a task, a probe or a runner.
    pub fn options(&self) -> SpawnOptions<'_> {
        SpawnOptions { adjustments: self.adjustments.as_ref(), ..SpawnOptions::default() }
    }

    /// All that touches a path which the task could have chosen or changed goes through here.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.owner {
            Some((account, _)) => account.act(work),
            None => work(),
        }
    }

    /// For checkpoints, and for all that a runner keeps.
    pub fn task_dirs(&self) -> &StateDirs {
        self.owner.as_ref().map_or(&self.dirs, |(_, dirs)| dirs)
    }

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
