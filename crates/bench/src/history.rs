//! Stores finished jobs faster than they could run. The controller and the store are the real
//! ones; only the processes are left out.

use std::{path::Path, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use ganger_controller::{Accepted, Controller};
use ganger_core::{Effect, Ending, Exit, NodeInfo, Plan, Report, Submission, Time};
use ganger_spec::{Bytes, Command, JobSpec, Milli, Name, TaskSpec};
use ganger_store::Sqlite;

use crate::{
    TASK,
    command::{self, Run},
};

const JOBS_PER_COMMIT: u32 = 2000;

pub fn fill(home: &Path, jobs: u32) -> Result<()> {
    let now = Time(std::time::UNIX_EPOCH.elapsed()?.as_micros().try_into()?);
    let mut controller = Controller::open(Sqlite::open(home)?, now)?;
    controller.report(now, Report::Node(node()));
    let task = TaskSpec { run: Command::Argv(vec![TASK.into()]), ..TaskSpec::default() };
    let spec = JobSpec::new(Name::resembling("true"), [(Name::resembling("main"), task)].into());
    let plan = Arc::new(Plan::new(Submission::bare(spec)));
    let owner = Name::resembling(command::bare("id").arg("-un").text()?.trim());
    for first in (0..jobs).step_by(JOBS_PER_COMMIT as usize) {
        for _ in first..jobs.min(first + JOBS_PER_COMMIT) {
            // The command gives each submit a random key, so they are spread over their index.
            let key = Some(format!("{:032x}", fastrand::u128(..)));
            let accepted = Accepted {
                plans: vec![Arc::clone(&plan)],
                owner: owner.clone(),
                namespace: owner.clone(),
                key,
            };
            let submitted = controller.submit(now, accepted);
            submitted.map_err(|error| anyhow!(error.message))?;
        }
        finish_all(&mut controller, now)?;
    }
    controller.into_store().close();
    Ok(())
}

fn finish_all(controller: &mut Controller<Sqlite>, now: Time) -> Result<()> {
    while controller.core().job_count() > 0 {
        let committed = controller.commit(now, |_| false)?;
        ensure!(!committed.changes.is_empty(), "the jobs do not finish");
        for effect in committed.effects {
            if let Effect::Start(start) = effect {
                controller.report(
                    now,
                    Report::Ended(start.attempt, Ending::bare(now, now, Exit::Code(0))),
                );
            }
        }
    }
    Ok(())
}

fn node() -> NodeInfo {
    NodeInfo {
        name: Name::resembling("past"),
        incarnation: Default::default(),
        cpu: Milli::whole(JOBS_PER_COMMIT.into()),
        memory: Bytes(1 << 40),
        gpus: Vec::new(),
        busy_gpus: Vec::new(),
        named: Default::default(),
        labels: Default::default(),
        shared: None,
    }
}
