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
    job_logs::Selection,
    term::{Term, no_such_run},
    watchers::{RunStatus, Subscription},
};

const EVENTS_PER_READ: usize = 1000;

/// The least time between two updates of a watch, unless the second is the last.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// How often a log is read again where its folder cannot be watched.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The number of the run that `run` means, and whether it has ended.
async fn run_state(term: &Arc<Term>, id: JobId, run: Option<u32>) -> Result<(u32, bool), Error> {
    let state = term.controller.ask(move |thread| {
        let job = thread.controller.summary(thread.clock.now(), id)?;
        match run.unwrap_or(job.run) {
            run if run == 0 || run > job.run => Err(no_such_run(id, run)),
            run => Ok((run, run < job.run || job.state.is_final())),
        }
    });
    state.await
}

/// Waits until a run has ended, by default the latest, and returns its number.
async fn until_ended(
    term: &Arc<Term>,
    subscription: &mut Subscription,
    id: JobId,
    run: Option<u32>,
) -> Result<u32, Error> {
    let latest = term.watchers.live_run(id).filter(|live| run.is_none_or(|run| run == *live));
    let (run, mut has_ended) = match latest {
        Some(live) => (live, false),
        None => run_state(term, id, run).await?,
    };
    while !has_ended {
        subscription.state.changed().await.map_err(Error::unavailable)?;
        let status = *subscription.state.borrow_and_update();
        has_ended = match status {
            RunStatus::Live(live) => live > run,
            RunStatus::Ended(ended) => ended >= run,
            RunStatus::Unknown => run_state(term, id, Some(run)).await?.1,
        };
    }
    Ok(run)
}

/// Wait until a run of a job has ended
#[utoipa::path(get, path = "/v1/jobs/{job}/wait", params(JobPath, WaitQuery), responses((status = 200, body = JobDetail), Refusals))]
pub async fn wait(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<WaitQuery>,
) -> Reply<JobDetail> {
    let id = term.id_of(&caller, job).await?;
    let mut subscription = term.watchers.subscribe(id);
    let run = until_ended(&term, &mut subscription, id, query.run).await?;
    Ok(Json(term.detail(&caller, id, Some(run), JobQuery::default()).await?))
}

/// Sends the events after `seq`, as far as `take` lets them pass, and moves `seq` on.
async fn send_events<T: serde::Serialize>(
    term: &Arc<Term>,
    lines: &Lines,
    job: Option<JobId>,
    seq: &mut u64,
    mut take: impl FnMut(Event) -> Option<T>,
) -> Result<(), Error> {
    loop {
        let after = *seq;
        let read = term.read(move |_, store| {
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
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<WaitQuery>,
) -> Result<Response, Refused> {
    let id = term.id_of(&caller, job).await?;
    let mut subscription = term.watchers.subscribe(id);
    let record = term.find(&caller, id.into()).await?;
    let number = query.run.unwrap_or(record.run.number);
    let mut runs = record.earlier_runs.iter().chain([&record.run]);
    let run = runs.find(|run| run.number == number).ok_or_else(|| no_such_run(id, number))?;
    let opened_at = run.events_after + 1;
    let mut seq = query.after.unwrap_or(run.events_after);
    Ok(stream(async move |lines| {
        let brief = JobQuery { tasks: Some(TASKS_WATCHED), task: None };
        let mut is_first = true;
        let mut is_past_end = false;
        loop {
            subscription.state.mark_unchanged();
            let detail = term.detail(&caller, id, Some(number), brief.clone()).await?;
            let has_ended = detail.job.state.is_final();
            let update = Update::Job(Box::new(detail));
            if is_first && !has_ended {
                lines.send([&update]).await?;
            }
            let of_this_run = |event: Event| {
                is_past_end |= event.kind == "retried" && event.seq > opened_at;
                (!is_past_end).then_some(Update::Event(event))
            };
            send_events(&term, &lines, Some(id), &mut seq, of_this_run).await?;
            if has_ended || !is_first {
                lines.send([&update]).await?;
            }
            is_first = false;
            if has_ended {
                return Ok(());
            }
            // Updates are spaced out, but the end of the run is sent at once.
            let next_update =
                async { tokio::join!(sleep(WATCH_INTERVAL), subscription.state.changed()) };
            let mut for_end = term.watchers.subscribe(id);
            tokio::select! {
                ended = until_ended(&term, &mut for_end, id, Some(number)) => drop(ended?),
                _ = next_update => {}
            }
        }
    }))
}

/// Stream events, of one job or of all
#[utoipa::path(get, path = "/v1/events", params(EventsQuery), responses((status = 200, body = Event, content_type = "application/x-ndjson"), Refusals))]
pub async fn events(
    State(term): State<Arc<Term>>,
    caller: Caller,
    Params(query): Params<EventsQuery>,
) -> Result<Response, Refused> {
    let job = match query.job {
        Some(job) => Some(term.find(&caller, job).await?.id),
        None => None,
    };
    let mut seq = match query.after {
        Some(after) => after,
        None if job.is_some() => 0,
        None => {
            term.read(|_, store| history::recent_events_after(store).map_err(unavailable)).await?
        }
    };
    let mut of_job = job.map(|id| term.watchers.subscribe(id));
    let mut of_all = term.watchers.subscribe_to_all();
    Ok(stream(async move |lines| {
        loop {
            let has_ended = match job {
                _ if query.follow != Some(true) => true,
                Some(id) => run_state(&term, id, None).await?.1,
                None => false,
            };
            send_events(&term, &lines, job, &mut seq, Some).await?;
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
async fn is_over(term: &Arc<Term>, id: JobId, part: Option<Part>) -> Result<bool, Error> {
    let over = term.controller.ask(move |thread| {
        let Some(job) = thread.controller.core().job(id) else { return Ok(true) };
        let Some(Part { task, index }) = part else { return Ok(false) };
        if !matches!(job.task_state(task), TaskState::Pending | TaskState::Running) {
            return Ok(true);
        }
        let Some(index) = index else { return Ok(false) };
        let run = job.record().run.number;
        let latest = load::latest_attempt(thread.controller.store(), id, task, index);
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
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(query): Params<LogsQuery>,
    headers: HeaderMap,
) -> Result<Response, Refused> {
    let id = term.id_of(&caller, job).await?;
    let follow = query.follow == Some(true);
    let is_tail = query.tail.is_some();
    let mut subscription = term.watchers.subscribe(id);
    let watch = if follow { term.server.tailer.watch() } else { None };
    let plan = term.plan(id).await?;
    let select = term.read(move |term, store| {
        let mut selection =
            Selection::new(store, id, plan, log::path(&term.server.log_dir, id), &query)?;
        if headers.contains_key(ATTACHED_HEADER) {
            selection.attach();
        }
        Ok(selection)
    });
    let mut selection = select.await?;
    Ok(stream(async move |lines| {
        let next = is_tail.then(|| selection.cursor());
        lines.send([Output::Begin { replicas: selection.replicas(), next }]).await?;
        loop {
            // This is asked before reading, as what ended before the read has written all it will.
            let complete = !follow || is_over(&term, id, selection.part).await?;
            loop {
                let read =
                    term.read(move |_, store| Ok((selection.read(store, complete)?, selection)));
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
