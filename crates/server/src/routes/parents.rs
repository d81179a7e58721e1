//! Routes about parents: services, schedules and templates. Each change is answered once it is
//! on disk.
//!
//! The paths and operation ids say `standing`, and stay as clients know them.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{
    Bounce, Error, Job, Lapse, Parent, ParentEvent, ParentEventsQuery, ParentWaitQuery, Rollback,
    Scale, Trigger,
};
use ganger_controller::{ParentCommand, parent_events};
use ganger_core::Time;
use ganger_services::Identity;
use ganger_spec::{JobId, JobRef};

use super::http::{JobPath, Params, Payload, Refusals, Reply};
use crate::{access::Caller, admission::check_key, controller::Controller, term::Term};

/// List services, schedules and templates
#[utoipa::path(get, path = "/v1/standing", operation_id = "list_standing", responses((status = 200, body = Vec<Parent>), Refusals))]
pub async fn list_parents(State(term): State<Arc<Term>>) -> Reply<Vec<Parent>> {
    Ok(Json(term.controller.ask(|thread| Ok(thread.controller.parents(thread.clock.now()))).await?))
}

async fn id_of(term: &Term, caller: Caller, target: JobRef) -> Result<JobId, Error> {
    term.controller
        .ask(move |thread| Ok(thread.controller.find_parent(&caller.name, &target)?.id))
        .await
}

/// Describe a service, a schedule or a template
///
/// With a query it waits. Whichever is removed meanwhile is not found.
#[utoipa::path(get, path = "/v1/standing/{job}", operation_id = "standing", params(JobPath, ParentWaitQuery), responses((status = 200, body = Parent), Refusals))]
pub async fn parent(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Params(ParentWaitQuery { operation, newer_than, stopped }): Params<ParentWaitQuery>,
) -> Reply<Parent> {
    let mut changes = term.watchers.subscribe_to_parents();
    let id = id_of(&term, caller, target).await?;
    loop {
        let found = term
            .controller
            .ask(move |thread| thread.controller.describe_parent(thread.clock.now(), id, operation))
            .await?;
        let is_as_asked = found.service.as_ref().is_none_or(|service| {
            let is_stopping =
                matches!(found.job.why.reason.as_deref(), Some("suspending" | "removing"));
            let is_operating =
                service.operation.as_ref().is_some_and(|operation| operation.outcome.is_none());
            let has_newer = |job| service.instances.iter().any(|instance| instance.job > job);
            (operation.is_none() || !is_operating)
                && newer_than.is_none_or(has_newer)
                && !(stopped == Some(true) && is_stopping)
        });
        if is_as_asked {
            return Ok(Json(found));
        }
        changes.changed().await.map_err(Error::unavailable)?;
    }
}

/// List what has happened to a service, a schedule or a template
#[utoipa::path(get, path = "/v1/standing/{job}/events", operation_id = "standing_history", params(JobPath, ParentEventsQuery), responses((status = 200, body = Vec<ParentEvent>), Refusals))]
pub async fn parent_history(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(mut target): JobPath,
    Params(ParentEventsQuery { after, wait }): Params<ParentEventsQuery>,
) -> Reply<Vec<ParentEvent>> {
    let mut changes = term.watchers.subscribe_to_parents();
    loop {
        let id = id_of(&term, caller.clone(), target).await?;
        let events =
            term.read(move |_, store| parent_events(store, id, after.unwrap_or(0))).await?;
        if !events.is_empty() || wait != Some(true) {
            return Ok(Json(events));
        }
        changes.changed().await.map_err(Error::unavailable)?;
        target = id.into();
    }
}

/// Finds and describes a parent, if the caller may act on it.
fn find_own(
    controller: &Controller,
    now: Time,
    caller: &Caller,
    target: &JobRef,
) -> Result<(Identity, Parent), Error> {
    let identity = controller.find_parent(&caller.name, target)?;
    let described = controller.describe_parent(now, identity.id, None)?;
    caller.check_owns(&described.job)?;
    Ok((identity, described))
}

/// Carries out an order, and describes the parent as it then is, or as it was if it is gone.
async fn command_parent(
    term: Arc<Term>,
    caller: Caller,
    target: JobRef,
    command: ParentCommand,
) -> Reply<Parent> {
    let change = move |controller: &mut Controller, now| {
        let (identity, before) = find_own(controller, now, &caller, &target)?;
        Ok((controller.command_parent(now, &caller.name, &identity, command)?, before))
    };
    let changed = term.controller.change_then(change, |thread, (operation, before)| {
        Ok(thread
            .controller
            .describe_parent(thread.clock.now(), before.job.id, operation)
            .unwrap_or(before))
    });
    Ok(Json(changed.await?))
}

/// Remove a service, a schedule or a template
///
/// A service is `finishing` until its instances are gone. A stored job's live runs go on.
#[utoipa::path(delete, path = "/v1/standing/{job}", operation_id = "remove_standing", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn remove_parent(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Remove).await
}

/// Stop a service's instances, or drop a schedule's runs
#[utoipa::path(post, path = "/v1/standing/{job}/suspend", operation_id = "suspend_standing", params(JobPath), request_body = Lapse, responses((status = 200, body = Parent), Refusals))]
pub async fn suspend_parent(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Payload(lapse): Payload<Lapse>,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Suspend(lapse)).await
}

/// Let a suspended service or schedule go on
#[utoipa::path(post, path = "/v1/standing/{job}/resume", operation_id = "resume_standing", params(JobPath), request_body = Lapse, responses((status = 200, body = Parent), Refusals))]
pub async fn resume_parent(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Payload(lapse): Payload<Lapse>,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Resume(lapse)).await
}

/// Replace a service's instances
#[utoipa::path(post, path = "/v1/standing/{job}/bounce", params(JobPath), request_body = Bounce, responses((status = 200, body = Parent), Refusals))]
pub async fn bounce(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Payload(bounce): Payload<Bounce>,
) -> Reply<Parent> {
    check_key(bounce.key.as_deref())?;
    command_parent(term, caller, target, ParentCommand::Bounce(bounce)).await
}

/// Set a service's number of instances
#[utoipa::path(post, path = "/v1/standing/{job}/scale", params(JobPath), request_body = Scale, responses((status = 200, body = Parent), Refusals))]
pub async fn scale(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Payload(scale): Payload<Scale>,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Scale(scale)).await
}

/// Deploy a copy of an earlier revision
#[utoipa::path(post, path = "/v1/standing/{job}/rollback", params(JobPath), request_body = Rollback, responses((status = 200, body = Parent), Refusals))]
pub async fn rollback(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Payload(rollback): Payload<Rollback>,
) -> Reply<Parent> {
    check_key(rollback.key.as_deref())?;
    command_parent(term, caller, target, ParentCommand::Rollback(rollback)).await
}

/// Let a deploy go on past its canaries
#[utoipa::path(post, path = "/v1/standing/{job}/promote", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn promote(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Promote).await
}

/// Cancel the deploy or bounce that is under way
#[utoipa::path(post, path = "/v1/standing/{job}/cancel", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn cancel_operation(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Cancel).await
}

/// Clear a crash loop, and start what is missing at once
#[utoipa::path(post, path = "/v1/standing/{job}/retry", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn retry_service(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
) -> Reply<Parent> {
    command_parent(term, caller, target, ParentCommand::Retry).await
}

/// Run a template or a schedule now
#[utoipa::path(post, path = "/v1/standing/{job}/trigger", params(JobPath), request_body = Trigger, responses((status = 200, body = Job), Refusals))]
pub async fn trigger(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(target): JobPath,
    Payload(trigger): Payload<Trigger>,
) -> Reply<Job> {
    check_key(trigger.key.as_deref())?;
    let caller = caller.with_groups().await?;
    let actor = caller.clone();
    let made = term.controller.change(&actor, move |controller, now| {
        let (identity, parent) = find_own(controller, now, &caller, &target)?;
        // The stored job knows only the groups that its owner was in when it was applied.
        if let Some(groups) = caller.groups_as(&identity.owner) {
            let allowed =
                controller.core().check_allowed(parent.job.queue, &identity.owner, groups);
            allowed.map_err(Error::forbidden)?;
        }
        if !trigger.args.is_empty() || !trigger.env.is_empty() {
            caller.check_may_run_as(&identity.owner)?;
        }
        Ok(vec![controller.trigger(now, &caller.name, &identity, trigger)?])
    });
    Ok(Json(made.await?.remove(0)))
}
