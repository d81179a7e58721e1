//! What a keeper brings to each of its attempts, and whose rights it uses for them.

use std::io;

use ganger_archive::Shelf;
use ganger_core::{Exit, RunAs};
use ganger_spec::Env;
use rustix::process::Pid;

use super::command::{Setting, Wiring};
use crate::{
    Account,
    cgroup::Cgroups,
    launch::{MARKER_VARIABLE, Program, Template},
    pod::{Places, shelf_of_account},
    process::OWN_IMAGE,
    protocol::KeeperId,
};

pub struct Home {
    pub keeper: KeeperId,
    /// The server's own, which hold the logs.
    pub places: Places,
    pub cgroups: Cgroups,
    /// On a shared server, the owner of the present job.
    guest: Option<(Account, Places)>,
}

impl Home {
    pub fn new(keeper: KeeperId, places: Places, cgroups: Cgroups) -> Self {
        Self { keeper, places, cgroups, guest: None }
    }

    pub fn receive(&mut self, template: &Template) -> io::Result<()> {
        let prepare = |run_as: &RunAs| {
            let account = Account::for_job(run_as)?;
            account.provide_folder(run_as.folder.as_ref())?;
            if let Some(id) = &template.snapshot {
                let (archive, theirs) = (
                    Shelf::new(self.places.log_dir()).open_snapshot(id)?,
                    shelf_of_account(run_as, template.job),
                );
                account.act(|| theirs.take_copy(id, archive))?;
            }
            io::Result::Ok((account, Places::of_account(run_as.folder.as_ref())))
        };
        self.guest = template.run_as.as_ref().map(prepare).transpose()?;
        Ok(())
    }

    /// All that touches a path which the task could have chosen or changed goes through here.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        match &self.guest {
            Some((account, _)) => account.act(work),
            None => work(),
        }
    }

    /// For checkpoints, and for all that a runner keeps.
    pub fn task_places(&self) -> &Places {
        self.guest.as_ref().map_or(&self.places, |(_, places)| places)
    }

    pub fn spawn_helper(&self, words: Vec<String>, wiring: Wiring) -> Result<Pid, Exit> {
        let program = Program::Exact([vec![OWN_IMAGE.into()], words].concat());
        let marker = Env::from([(MARKER_VARIABLE.into(), self.keeper.to_string())]);
        self.act(|| Setting::new(Env::new(), "/".into()).spawn(&program, &marker, wiring))
    }
}
