//! Lists a job's attempts that are over.

use std::ops::ControlFlow;

use ganger_api::{AttemptsQuery, Error, PastAttempt, TaskState};
use ganger_core::{AttemptRecord, Outcome, Plan};
use ganger_spec::{JobId, TaskIx};
use ganger_store::{Order, Read};

use crate::{find_part, history::page_size, keys, load, unavailable, view};

/// By task, index and number.
pub fn list(
    store: &impl Read,
    id: JobId,
    plan: &Plan,
    query: &AttemptsQuery,
) -> Result<Vec<PastAttempt>, Error> {
    let prefix = match find_part(plan, query.task.as_ref(), query.index)? {
        None => keys::attempts(id),
        Some(part) => {
            part.index.into_iter().fold(keys::attempts(id).u32(part.task.0), keys::Key::u32)
        }
    };
    let (mut found, dates) = (Vec::new(), load::dates(store).map_err(unavailable)?);
    let visited = load::visit(store, load::under(prefix), Order::Ascending, |key, value| {
        let ([task, index, number], record) =
            (keys::last_u32s(key), load::decode::<AttemptRecord>(key, value)?);
        let state = match record.outcome {
            Outcome::Succeeded | Outcome::Dismissed => TaskState::Succeeded,
            Outcome::Failed(_) | Outcome::Retried(_) => TaskState::Failed,
            Outcome::Interrupted(_) | Outcome::NotNeeded => TaskState::Cancelled,
        };
        let (task, attempt) =
            (plan.task_name(TaskIx(task)).clone(), view::attempt(&dates, &record));
        found.push(PastAttempt { task, index, number, run: record.run, state, attempt });
        let is_full = found.len() == page_size(query.limit);
        Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    visited.map(|()| found).map_err(unavailable)
}
