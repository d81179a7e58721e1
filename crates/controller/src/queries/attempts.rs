//! Lists a job's attempts that are over.

use ganger_api::{AttemptsQuery, Error, PastAttempt, TaskState};
use ganger_core::{AttemptRecord, Outcome, Part, Plan};
use ganger_spec::{JobId, TaskIx};
use ganger_store::{Order, Read};

use super::{
    paging::{page_size, stop_if},
    part::find_part,
};
use crate::{
    error::unavailable,
    keys, schema,
    storage::{load, read},
    view,
};

/// Lists attempts in order of task, index and number.
pub fn list(
    store: &impl Read,
    id: JobId,
    plan: &Plan,
    query: &AttemptsQuery,
) -> Result<Vec<PastAttempt>, Error> {
    let prefix = match find_part(plan, query.task.as_ref(), query.index)? {
        None => keys::attempts(id),
        Some(Part { task, index: None }) => keys::attempts(id).u32(task.0),
        Some(Part { task, index: Some(index) }) => keys::attempts_of(id, task, index),
    };
    let dates = load::dates(store).map_err(unavailable)?;
    let mut found = Vec::new();
    let visited = read::visit(store, read::under(prefix), Order::Ascending, |key, value| {
        let [task, index, number] = keys::last_u32s(key);
        let record: AttemptRecord = schema::decode(key, value)?;
        let state = match record.outcome {
            Outcome::Succeeded | Outcome::Dismissed => TaskState::Succeeded,
            Outcome::Failed(_) | Outcome::Retried(_) => TaskState::Failed,
            Outcome::Interrupted(_) | Outcome::NotNeeded => TaskState::Cancelled,
        };
        let task = plan.task_name(TaskIx(task)).clone();
        let attempt = view::attempt(&dates, &record);
        found.push(PastAttempt { task, index, number, run: record.run, state, attempt });
        Ok(stop_if(found.len() == page_size(query.limit)))
    });
    visited.map(|()| found).map_err(unavailable)
}
