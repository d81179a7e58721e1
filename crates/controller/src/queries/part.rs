//! Finds the task or the replica that a request names.

use ganger_api::Error;
use ganger_core::{Part, Plan, Subset};
use ganger_spec::{Indexes, Name, closest};

/// The part of a job that a request names, if it names one.
pub fn find_part(
    plan: &Plan,
    name: Option<&Name>,
    index: Option<u32>,
) -> Result<Option<Part>, Error> {
    let name = match (name, index) {
        (Some(name), _) => name,
        (None, None) => return Ok(None),
        (None, Some(_)) => return Err(Error::invalid("an index needs a task")),
    };
    // Reading the spec unpacks a waiting job, so a request that names no task must not.
    let spec = plan.spec();
    let task = plan.find_task(name).ok_or_else(|| {
        let meant = closest(name.as_str(), spec.tasks.keys().map(Name::as_str));
        let hint = meant.map(|meant| format!("; did you mean `{meant}`?")).unwrap_or_default();
        Error::not_found(format!("job {} has no task `{name}`{hint}", spec.name))
    })?;
    let replicas = plan.task(task).replica_count();
    match index {
        Some(_) if replicas == 0 => Err(Error::not_found(format!("{name} has no replicas"))),
        Some(index) if u64::from(index) >= replicas => Err(Error::not_found(format!(
            "{name} has no replica {index}; its indexes are 0 to {}",
            replicas - 1
        ))),
        _ => Ok(Some(Part { task, index })),
    }
}

/// Like [`find_part`], for a request that may give `indexes` in place of an `index`.
pub fn find_subset(
    plan: &Plan,
    name: Option<&Name>,
    index: Option<u32>,
    indexes: Option<&Indexes>,
) -> Result<Option<Subset>, Error> {
    if index.is_some() && indexes.is_some() {
        return Err(Error::invalid("give `index` or `indexes`, not both"));
    }
    let indexes = indexes.cloned().or(index.map(Indexes::only));
    let part = find_part(plan, name, indexes.as_ref().map(Indexes::last))?;
    Ok(part.map(|part| Subset { task: part.task, indexes }))
}
