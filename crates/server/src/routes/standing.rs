//! Routes about services, schedules and templates. Each change is answered once it is on disk.

use std::sync::Arc;

use axum::{Json, extract::State};
use ganger_api::{
    Bounce, Error, Job, Lapse, Parent, ParentEvent, ParentEventsQuery, ParentWaitQuery, Rollback,
    Scale, Trigger,
};
use ganger_controller::{Order, parent_events};
use ganger_core::Time;
use ganger_services::Identity;
use ganger_spec::{JobId, JobRef};

use super::http::{JobPath, Params, Payload, Refusals, Reply};
use crate::{access::Caller, admission::check_key, app::App, driver::Control};

type Shared = State<Arc<App>>;

/// List services, schedules and templates
#[utoipa::path(get, path = "/v1/standing", responses((status = 200, body = Vec<Parent>), Refusals))]
pub async fn list_standing(State(app): Shared) -> Reply<Vec<Parent>> {
    Ok(Json(app.driver.ask(|driver| Ok(driver.control.all_standing(driver.clock.now()))).await?))
}

async fn id_of(app: &App, caller: Caller, what: JobRef) -> Result<JobId, Error> {
    app.driver.ask(move |driver| Ok(driver.control.find_standing(&caller.name, &what)?.id)).await
}

/// Describe a service, a schedule or a template
///
/// With a query it waits. Whichever is removed meanwhile is not found.
#[utoipa::path(get, path = "/v1/standing/{job}", params(JobPath, ParentWaitQuery), responses((status = 200, body = Parent), Refusals))]
pub async fn standing(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Params(ParentWaitQuery { operation, newer_than, stopped }): Params<ParentWaitQuery>,
) -> Reply<Parent> {
    let (mut changes, id) =
        (app.watchers.subscribe_to_standing(), id_of(&app, caller, what).await?);
    loop {
        let found = app
            .driver
            .ask(move |driver| driver.control.describe_standing(driver.clock.now(), id, operation))
            .await?;
        let is_as_asked = found.service.as_ref().is_none_or(|service| {
            let is_stopping =
                matches!(found.job.why.reason.as_deref(), Some("suspending" | "removing"));
            (operation.is_none() || service.operation.iter().all(|it| it.outcome.is_some()))
                && newer_than.is_none_or(|job| service.instances.iter().any(|it| it.job > job))
                && !(stopped == Some(true) && is_stopping)
        });
        if is_as_asked {
            return Ok(Json(found));
        }
        changes.changed().await.map_err(Error::unavailable)?;
    }
}

/// List what has happened to a service, a schedule or a template
#[utoipa::path(get, path = "/v1/standing/{job}/events", params(JobPath, ParentEventsQuery), responses((status = 200, body = Vec<ParentEvent>), Refusals))]
pub async fn standing_history(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Params(ParentEventsQuery { after, wait }): Params<ParentEventsQuery>,
) -> Reply<Vec<ParentEvent>> {
    let (mut changes, mut what) = (app.watchers.subscribe_to_standing(), what);
    loop {
        let id = id_of(&app, caller.clone(), what).await?;
        let events = app.read(move |_, store| parent_events(store, id, after.unwrap_or(0))).await?;
        if !events.is_empty() || wait != Some(true) {
            return Ok(Json(events));
        }
        changes.changed().await.map_err(Error::unavailable)?;
        what = id.into();
    }
}

/// Finds it, if the caller may act on it.
fn find_own(
    control: &Control,
    now: Time,
    caller: &Caller,
    what: &JobRef,
) -> Result<(Identity, Parent), Error> {
    let identity = control.find_standing(&caller.name, what)?;
    let described = control.describe_standing(now, identity.id, None)?;
    caller.check_owns(&described.job)?;
    Ok((identity, described))
}

async fn order(app: Arc<App>, caller: Caller, what: JobRef, order: Order) -> Reply<Parent> {
    let change = move |control: &mut Control, now| {
        let (identity, before) = find_own(control, now, &caller, &what)?;
        Ok((control.order(now, &caller.name, &identity, order)?, before))
    };
    let changed = app.driver.change_then(change, |driver, (operation, before)| {
        Ok(driver
            .control
            .describe_standing(driver.clock.now(), before.job.id, operation)
            .unwrap_or(before))
    });
    Ok(Json(changed.await?))
}

/// Remove a service, a schedule or a template
///
/// A service is `finishing` until its instances are gone. A stored job's live runs go on.
#[utoipa::path(delete, path = "/v1/standing/{job}", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn remove_standing(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
) -> Reply<Parent> {
    order(app, caller, what, Order::Remove).await
}

/// Stop a service's instances, or drop a schedule's runs
#[utoipa::path(post, path = "/v1/standing/{job}/suspend", params(JobPath), request_body = Lapse, responses((status = 200, body = Parent), Refusals))]
pub async fn suspend_standing(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Payload(lapse): Payload<Lapse>,
) -> Reply<Parent> {
    order(app, caller, what, Order::Suspend(lapse)).await
}

/// Let a suspended service or schedule go on
#[utoipa::path(post, path = "/v1/standing/{job}/resume", params(JobPath), request_body = Lapse, responses((status = 200, body = Parent), Refusals))]
pub async fn resume_standing(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Payload(lapse): Payload<Lapse>,
) -> Reply<Parent> {
    order(app, caller, what, Order::Resume(lapse)).await
}

/// Replace a service's instances
#[utoipa::path(post, path = "/v1/standing/{job}/bounce", params(JobPath), request_body = Bounce, responses((status = 200, body = Parent), Refusals))]
pub async fn bounce(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Payload(bounce): Payload<Bounce>,
) -> Reply<Parent> {
    check_key(&bounce.key)?;
    order(app, caller, what, Order::Bounce(bounce)).await
}

/// Set a service's number of instances
#[utoipa::path(post, path = "/v1/standing/{job}/scale", params(JobPath), request_body = Scale, responses((status = 200, body = Parent), Refusals))]
pub async fn scale(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Payload(scale): Payload<Scale>,
) -> Reply<Parent> {
    order(app, caller, what, Order::Scale(scale)).await
}

/// Deploy a copy of an earlier revision
#[utoipa::path(post, path = "/v1/standing/{job}/rollback", params(JobPath), request_body = Rollback, responses((status = 200, body = Parent), Refusals))]
pub async fn rollback(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Payload(rollback): Payload<Rollback>,
) -> Reply<Parent> {
    check_key(&rollback.key)?;
    order(app, caller, what, Order::Rollback(rollback)).await
}

/// Let a deploy go on past its canaries
#[utoipa::path(post, path = "/v1/standing/{job}/promote", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn promote(State(app): Shared, caller: Caller, JobPath(what): JobPath) -> Reply<Parent> {
    order(app, caller, what, Order::Promote).await
}

/// Cancel the deploy or bounce that is under way
#[utoipa::path(post, path = "/v1/standing/{job}/cancel", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn cancel_operation(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
) -> Reply<Parent> {
    order(app, caller, what, Order::Cancel).await
}

/// Clear a crash loop, and start what is missing at once
#[utoipa::path(post, path = "/v1/standing/{job}/retry", params(JobPath), responses((status = 200, body = Parent), Refusals))]
pub async fn retry_service(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
) -> Reply<Parent> {
    order(app, caller, what, Order::Retry).await
}

/// Run a template or a schedule now
#[utoipa::path(post, path = "/v1/standing/{job}/trigger", params(JobPath), request_body = Trigger, responses((status = 200, body = Job), Refusals))]
pub async fn trigger(
    State(app): Shared,
    caller: Caller,
    JobPath(what): JobPath,
    Payload(trigger): Payload<Trigger>,
) -> Reply<Job> {
    check_key(&trigger.key)?;
    let actor = caller.clone();
    let made = app.driver.change(&actor, move |control, now| {
        let (identity, _) = find_own(control, now, &caller, &what)?;
        if !trigger.args.is_empty() || !trigger.env.is_empty() {
            caller.check_may_run_as(&identity.owner)?;
        }
        Ok(vec![control.trigger(now, &caller.name, &identity, trigger)?])
    });
    Ok(Json(made.await?.remove(0)))
}
