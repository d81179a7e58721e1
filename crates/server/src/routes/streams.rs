//! Routes that wait or follow. They are woken by commits and by writes to a log, and never poll.

use std::{sync::Arc, time::Duration};

use axum::{Json, extract::State, http::HeaderMap, response::Response};
use ganger_api::{
    ATTACHED_HEADER, Error, Event, EventsQuery, JobDetail, JobQuery, LogsQuery, Output,
    TASKS_WATCHED, Update, WaitQuery,
};
use ganger_controller::{history, load, unavailable};
use ganger_core::{Outcome, Part, TaskState};
use ganger_engine::log;
use ganger_spec::JobId;
use tokio::time::sleep;

use super::http::{JobPath, Lines, Params, Refusals, Refused, Reply, stream};
use crate::{
    access::Caller,
    app::{App, no_such_run},
    logs::Selection,
    watchers::{News, Subscription},
};

const EVENTS_PER_READ: usize = 1000;

/// The least time between two updates of a watch, unless the second is the last.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Only where the log folder cannot be watched.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The number of the run that `run` means, and whether it has ended.
async fn run_state(app: &Arc<App>, id: JobId, run: Option<u32>) -> Result<(u32, bool), Error> {
    let state = app.driver.ask(move |driver| {
        let job = driver.control.summary(driver.clock.now(), id)?;
        match run.unwrap_or(job.run) {
            run if run == 0 || run > job.run => Err(no_such_run(id, run)),
            run => Ok((run, run < job.run || job.state.is_final())),
        }
    });
    state.await
}

async fn until_ended(
    app: &Arc<App>,
    subscription: &mut Subscription,
    id: JobId,
    run: Option<u32>,
) -> Result<u32, Error> {
    let latest = app.watchers.live_run(id).filter(|live| run.is_none_or(|run| run == *live));
    let (run, mut has_ended) = match latest {
        Some(live) => (live, false),
        None => run_state(app, id, run).await?,
    };
    while !has_ended {
        subscription.state.changed().await.map_err(Error::unavailable)?;
        let news = *subscription.state.borrow_and_update();
        has_ended = match news {
            News::Live(live) => live > run,
            News::Ended(ended) => ended >= run,
            News::Unknown => run_state(app, id, Some(run)).await?.1,
        };
    }
    Ok(run)
}

/// Wait until a run of a job has ended
#[utoipa::path(get, path = "/v1/jobs/{job}/wait", params(JobPath, WaitQuery), responses((status = 200, body = JobDetail), Refusals))]
pub async fn wait(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<WaitQuery>,
) -> Reply<JobDetail> {
    let id = app.id_of(&caller, job).await?;
    let mut subscription = app.watchers.subscribe(id);
    let run = until_ended(&app, &mut subscription, id, query.run).await?;
    Ok(Json(app.detail(&caller, id, Some(run), JobQuery::default()).await?))
}

/// Sends the events after `seq`, as far as `take` lets them pass, and moves `seq` on.
async fn send_events<T: serde::Serialize>(
    app: &Arc<App>,
    lines: &Lines,
    job: Option<JobId>,
    seq: &mut u64,
    mut take: impl FnMut(Event) -> Option<T>,
) -> Result<(), Error> {
    loop {
        let after = *seq;
        let read = app.read(move |_, store| {
            history::events(store, job, after, EVENTS_PER_READ).map_err(unavailable)
        });
        let events = read.await?;
        let is_last = events.len() < EVENTS_PER_READ;
        *seq = events.last().map_or(after, |event| event.seq);
        lines.send(events.into_iter().filter_map(&mut take).collect::<Vec<_>>()).await?;
        if is_last {
            return Ok(());
        }
    }
}

/// Stream a run's progress and events until it has ended
#[utoipa::path(get, path = "/v1/jobs/{job}/watch", params(JobPath, WaitQuery), responses((status = 200, body = Update, content_type = "application/x-ndjson"), Refusals))]
pub async fn watch(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<WaitQuery>,
) -> Result<Response, Refused> {
    let id = app.id_of(&caller, job).await?;
    let mut subscription = app.watchers.subscribe(id);
    let record = app.find(&caller, id.into()).await?;
    let number = query.run.unwrap_or(record.run.number);
    let mut runs = record.earlier_runs.iter().chain([&record.run]);
    let run = runs.find(|run| run.number == number).ok_or_else(|| no_such_run(id, number))?;
    let opened_at = run.events_after + 1;
    let mut seq = query.after.unwrap_or(run.events_after);
    Ok(stream(async move |lines| {
        let brief = JobQuery { tasks: Some(TASKS_WATCHED), task: None };
        let (mut is_first, mut is_past_end) = (true, false);
        loop {
            subscription.state.mark_unchanged();
            let detail = app.detail(&caller, id, Some(number), brief.clone()).await?;
            let has_ended = detail.job.state.is_final();
            let update = Update::Job(Box::new(detail));
            if is_first && !has_ended {
                lines.send([&update]).await?;
            }
            let of_this_run = |event: Event| {
                is_past_end |= event.kind == "retried" && event.seq > opened_at;
                (!is_past_end).then_some(Update::Event(event))
            };
            send_events(&app, &lines, Some(id), &mut seq, of_this_run).await?;
            if has_ended || !std::mem::take(&mut is_first) {
                lines.send([&update]).await?;
            }
            if has_ended {
                return Ok(());
            }
            let mut eager = app.watchers.subscribe(id);
            tokio::select! {
                ended = until_ended(&app, &mut eager, id, Some(number)) => drop(ended?),
                _ = async { tokio::join!(sleep(WATCH_INTERVAL), subscription.state.changed()) } => {}
            }
        }
    }))
}

/// Stream events, of one job or of all
#[utoipa::path(get, path = "/v1/events", params(EventsQuery), responses((status = 200, body = Event, content_type = "application/x-ndjson"), Refusals))]
pub async fn events(
    State(app): State<Arc<App>>,
    caller: Caller,
    Params(query): Params<EventsQuery>,
) -> Result<Response, Refused> {
    let (job, mut seq) = match (query.job, query.after) {
        (Some(job), after) => (Some(app.find(&caller, job).await?.id), after.unwrap_or(0)),
        (None, Some(after)) => (None, after),
        (None, None) => (
            None,
            app.read(|_, store| history::recent_events_after(store).map_err(unavailable)).await?,
        ),
    };
    let mut of_job = job.map(|id| app.watchers.subscribe(id));
    let mut of_all = app.watchers.subscribe_to_all();
    Ok(stream(async move |lines| {
        loop {
            let has_ended = match job {
                _ if query.follow != Some(true) => true,
                Some(id) => run_state(&app, id, None).await?.1,
                None => false,
            };
            send_events(&app, &lines, job, &mut seq, Some).await?;
            if has_ended {
                return Ok(());
            }
            let changed = match &mut of_job {
                Some(subscription) => subscription.state.changed().await,
                None => of_all.changed().await,
            };
            changed.map_err(Error::unavailable)?;
        }
    }))
}

/// Whether the job, or that part of it, will write nothing more in this run.
async fn is_over(app: &Arc<App>, id: JobId, part: Option<Part>) -> Result<bool, Error> {
    let over = app.driver.ask(move |driver| {
        let Some(job) = driver.control.core().job(id) else { return Ok(true) };
        let Some(Part { task, index }) = part else { return Ok(false) };
        if !matches!(job.task_state(task), TaskState::Pending | TaskState::Running) {
            return Ok(true);
        }
        let (Some(index), run) = (index, job.record().run.number) else { return Ok(false) };
        let latest = load::latest_attempt(driver.control.store(), id, task, index);
        Ok(latest.map_err(unavailable)?.is_some_and(|(_, latest)| match latest.outcome {
            Outcome::Succeeded => true,
            Outcome::Failed(_) => latest.run == run,
            _ => false,
        }))
    });
    over.await
}

/// Stream tasks' output
#[utoipa::path(get, path = "/v1/jobs/{job}/logs", params(JobPath, LogsQuery, ("ganger-attached" = Option<bool>, Header, description = "Present if this is the reader that the submit announced")), responses((status = 200, body = Output, content_type = "application/x-ndjson"), Refusals))]
pub async fn logs(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<LogsQuery>,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    let (id, follow) = (app.id_of(&caller, job).await?, query.follow == Some(true));
    let mut subscription = app.watchers.subscribe(id);
    let watch = follow.then(|| app.host.tailer.watch()).flatten();
    let plan = app.plan(id).await?;
    let select = app.read(move |app, store| {
        let mut selection = Selection::new(store, id, plan, log::path(&app.host.logs, id), &query)?;
        if headers.contains_key(ATTACHED_HEADER) {
            selection.attach();
        }
        Ok(selection)
    });
    let mut selection = select.await?;
    Ok(stream(async move |lines| {
        lines.send([Output::Begin { replicas: selection.replicas() }]).await?;
        loop {
            // Asked before reading: what ended before the read has written all it will.
            let complete = !follow || is_over(&app, id, selection.part).await?;
            loop {
                let read =
                    app.read(move |_, store| Ok((selection.read(store, complete)?, selection)));
                let chunks;
                (chunks, selection) = read.await?;
                if chunks.is_empty() {
                    break;
                }
                lines.send(chunks.into_iter().map(Output::Chunk)).await?;
            }
            if complete {
                return lines.send([Output::End {}]).await;
            }
            tokio::select! {
                _ = subscription.state.changed() => {}
                _ = subscription.output.changed() => {}
                () = sleep(POLL_INTERVAL), if watch.is_none() => {}
            }
        }
    }))
}
