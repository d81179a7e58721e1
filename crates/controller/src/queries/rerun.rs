//! Works out what a retry of a finished job has to run again.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use ganger_api::{Error, Retry};
use ganger_core::{Job, JobRecord, Outcome, Plan, Refusal, Rerun, RerunPlanner};
use ganger_spec::{Role, TaskIx};
use ganger_store::Read;

use super::{
    amendment::{self, Admission},
    part::find_subset,
};
use crate::{
    error::{refused, unavailable},
    storage::{Pieces, load},
};

/// Plans the next run of a job, or of a part of it, with the changes that the request brings. This
/// reads all of the job's attempts, so it should not run on the controller's thread.
pub fn plan_rerun(
    store: &impl Read,
    record: JobRecord,
    request: &Retry,
    admission: &impl Admission,
) -> Result<Rerun, Error> {
    let job = load::job_to_run(store, record, &mut Pieces::default()).map_err(unavailable)?;
    let job = Job::restore(job);
    let refuse = |refusal| refused("retry", job.record(), refusal);
    let Retry { task, index, indexes, .. } = request;
    let part = find_subset(job.plan(), task.as_ref(), *index, indexes.as_ref())?;
    if job.record().run.ended.is_none() {
        return Err(refuse(Refusal::Live));
    }
    let mut amendment = None;
    if request.changes_anything() {
        let only = part.as_ref().map(|part| part.task);
        amendment = Some(amendment::for_retry(&job, only, request, admission)?);
    }
    let edited = request.job.as_ref().and(amendment.as_ref()).map(|new| Arc::clone(&new.plan));

    let mut planner = RerunPlanner::new(&job, part, amendment).map_err(refuse)?;
    let mut misplaced = None;
    let visited = load::visit_latest(store, job.record().id, (TaskIx(0), 0), |latest| {
        if let Some(edited) = &edited
            && latest.record.outcome == Outcome::Succeeded
            && !keeps_replica(job.plan(), edited, latest.task, latest.index)
        {
            misplaced = Some((latest.task, latest.index));
            return ControlFlow::Break(());
        }
        planner.latest(latest.task, latest.index, latest.number, &latest.record);
        ControlFlow::Continue(())
    });
    visited.map_err(unavailable)?;
    if let Some((task, index)) = misplaced {
        return Err(Error::invalid(format!(
            "{}[{index}] has succeeded, and the file drops it or gives its index to another item; \
             keep such items in their places, and add new ones at the end",
            job.plan().task_name(task)
        )));
    }
    planner.finish().map_err(refuse)
}

/// Whether the index means the same work in both plans. Otherwise a success would be credited to an
/// item that has never run.
fn keeps_replica(old: &Plan, new: &Plan, task: TaskIx, index: u32) -> bool {
    let [before, after] =
        [old, new].map(|plan| BTreeSet::from_iter(plan.task(task).parameters(index)));
    let is_carried_over = old.role(task) == Role::Main && index < old.replicas(task);
    !is_carried_over || (index < new.replicas(task) && before == after)
}
