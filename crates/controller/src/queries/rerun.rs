//! Works out what a retry of a finished job has to run again.

use std::ops::ControlFlow;

use ganger_api::Error;
use ganger_core::{Job, JobRecord, Rerun, RerunPlanner};
use ganger_spec::TaskIx;
use ganger_store::Read;

use super::part::find_part;
use crate::{
    error::{refused, unavailable},
    storage::{Pieces, load},
};

/// Plans the next run of a job, or of a part of it. This reads all of the job's attempts, so it
/// should not run on the controller's thread.
pub fn plan_rerun(
    store: &impl Read,
    record: JobRecord,
    part: &ganger_api::Part,
) -> Result<Rerun, Error> {
    let job = load::job_to_run(store, record, &mut Pieces::default()).map_err(unavailable)?;
    let job = Job::restore(job);
    let refuse = |refusal| refused("retry", job.record(), refusal);
    let part = find_part(job.plan(), part.task.as_ref(), part.index)?;
    let mut planner = RerunPlanner::new(&job, part).map_err(refuse)?;
    let visited = load::visit_latest(store, job.record().id, (TaskIx(0), 0), |latest| {
        planner.latest(latest.task, latest.index, latest.number, &latest.record);
        ControlFlow::Continue(())
    });
    visited.map_err(unavailable)?;
    planner.finish().map_err(refuse)
}
