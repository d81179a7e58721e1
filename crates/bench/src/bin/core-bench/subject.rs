//! What is timed: the core alone, or the controller with its store.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use ganger_controller::{Accepted, Controller};
use ganger_core::{Core, Effect, NewJob, Plan, Report, Submission, Time};
use ganger_spec::JobSpec;
use ganger_store::Sqlite;

use crate::workload::{self, Request};

/// Something that schedules jobs.
pub trait Subject {
    /// Takes one step. Returns its effects, and the time that counts.
    fn timed_step(
        &mut self,
        now: Time,
        reports: Vec<Report>,
        jobs: Vec<Request>,
    ) -> Result<(Vec<Effect>, Duration)>;

    fn core(&self) -> &Core;
}

pub fn core() -> Result<Core> {
    let mut core = Core::default();
    core.apply_queues(Time::default(), workload::queues())?;
    Ok(core)
}

pub fn controller(folder: &Path) -> Result<Controller<Sqlite>> {
    let now = Time::default();
    let mut controller = Controller::open(Sqlite::open(folder)?, now)?;
    controller.apply_queues(now, workload::queues()).map_err(|error| anyhow!(error.message))?;
    Ok(controller)
}

/// Lowering is not timed, since it is done before the core sees a job.
impl Subject for Core {
    fn timed_step(
        &mut self,
        now: Time,
        reports: Vec<Report>,
        jobs: Vec<Request>,
    ) -> Result<(Vec<Effect>, Duration)> {
        let new_job = |Request { owner, spec }| NewJob {
            plan: lower(spec),
            namespace: owner.clone(),
            owner,
            key: None,
            after: Vec::new(),
        };
        let jobs: Vec<_> = jobs.into_iter().map(new_job).collect();
        let began = Instant::now();
        for report in reports {
            self.report(now, report);
        }
        for job in jobs {
            self.submit(now, job);
        }
        let effects = self.step(now).effects;
        Ok((effects, began.elapsed()))
    }

    fn core(&self) -> &Core {
        self
    }
}

/// Everything is timed: lowering, admission, the core, encoding and the synced commit.
impl Subject for Controller<Sqlite> {
    fn timed_step(
        &mut self,
        now: Time,
        reports: Vec<Report>,
        jobs: Vec<Request>,
    ) -> Result<(Vec<Effect>, Duration)> {
        let began = Instant::now();
        for report in reports {
            self.report(now, report);
        }
        for Request { owner, spec } in jobs {
            // The command gives each submit a random key, which costs a read and a write.
            let key = Some(format!("{:032x}", fastrand::u128(..)));
            let accepted =
                Accepted { plans: vec![lower(spec)], namespace: owner.clone(), owner, key };
            self.submit(now, accepted).map_err(|error| anyhow!(error.message))?;
        }
        let effects = self.commit(now, |_| false)?.effects;
        Ok((effects, began.elapsed()))
    }

    fn core(&self) -> &Core {
        Controller::core(self)
    }
}

fn lower(spec: JobSpec) -> Arc<Plan> {
    Arc::new(Plan::new(Submission::bare(spec)))
}
