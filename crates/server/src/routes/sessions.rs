//! Routes that join a client to a process in an attempt. Request and reply flow at the same time.

use std::sync::Arc;

use axum::{body::Body, extract::State, response::Response};
use futures_util::StreamExt;
use ganger_api::{Error, Part, SessionInput, SessionOutput};
use ganger_controller::find_part;
use ganger_core::{AttemptId, Core, Plan};
use ganger_spec::{JobId, JobRef};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::http::{JobPath, Params, Refusals, Refused, stream};
use crate::{access::Caller, controller::ControllerThread, term::Term};

/// Run a command inside a running attempt
///
/// It has the task's account, folder, environment and limits, and ends with the attempt or the request.
#[utoipa::path(post, path = "/v1/jobs/{job}/exec", params(JobPath, Part), request_body(content = SessionInput, content_type = "application/x-ndjson"), responses((status = 200, body = SessionOutput, content_type = "application/x-ndjson"), Refusals))]
pub async fn exec(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(part): Params<Part>,
    body: Body,
) -> Result<Response, Refused> {
    let id = own_job(&term, &caller, job).await?;
    let (plan, running) =
        term.controller.ask(move |thread| running(thread.controller.core(), id, &part)).await?;
    let attempt = match running[..] {
        [attempt] => attempt,
        [] => return Err(Error::conflict(format!("no such attempt of job {id} is running")).into()),
        _ => {
            return Err(Error::conflict(format!(
                "several attempts run; name one as {id}/TASK/INDEX"
            ))
            .into());
        }
    };
    let connecting =
        term.controller.ask(move |thread| Ok(thread.engine.exec(plan, attempt))).await?;
    Ok(relay(body, connecting.await?))
}

/// Be the input of a task that has `input`
///
/// It is answered once the task runs. Only the owner may attach. A terminal outlasts its client, and a new client replaces the one before.
#[utoipa::path(post, path = "/v1/jobs/{job}/attach", params(JobPath), request_body(content = SessionInput, content_type = "application/x-ndjson"), responses((status = 200, body = SessionOutput, content_type = "application/x-ndjson"), Refusals))]
pub async fn attach(
    State(term): State<Arc<Term>>,
    caller: Caller,
    JobPath(job): JobPath,
    body: Body,
) -> Result<Response, Refused> {
    let record = term.find(&caller, job).await?;
    caller.check_may_attach(&record)?;
    let id = record.id;
    let mut subscription = term.watchers.subscribe(id);
    loop {
        let look = move |thread: &mut ControllerThread| {
            running(thread.controller.core(), id, &Part::default())
        };
        let (plan, running) = term.controller.ask(look).await?;
        if plan.spec().tasks.values().all(|task| task.input.is_none()) {
            return Err(Error::conflict(format!("job {id} takes no input")).into());
        }
        // An attempt that is ending still runs, and can no longer be reached.
        tokio::select! {
            connected = term.server.engine.attach(plan), if !running.is_empty() => {
                if let Ok(connection) = connected {
                    return Ok(relay(body, connection));
                }
            }
            changed = subscription.state.changed() => changed.map_err(Error::unavailable)?,
        }
    }
}

async fn own_job(term: &Arc<Term>, caller: &Caller, job: JobRef) -> Result<JobId, Error> {
    let record = term.find(caller, job).await?;
    caller.check_may_run_as(&record.owner).map(|()| record.id)
}

/// The job's plan, and up to two attempts that run in `part`: enough to tell one from several.
fn running(core: &Core, id: JobId, part: &Part) -> Result<(Arc<Plan>, Vec<AttemptId>), Error> {
    let job = core.job(id).ok_or_else(|| Error::conflict(format!("job {id} has ended")))?;
    let part = find_part(job.plan(), part.task.as_ref(), part.index)?;
    let attempts = core
        .allocations_of(job)
        .filter_map(|allocation| Some((allocation.task, allocation.live().next()?)));
    let running = attempts.filter(|(task, attempt)| {
        attempt.started.is_some() && part.is_none_or(|part| part.covers(*task, attempt.index))
    });
    Ok((Arc::clone(job.plan()), running.map(|(_, attempt)| attempt.id).take(2).collect()))
}

/// Copies the request's body to the process, and the process's output to the reply.
fn relay(body: Body, peer: impl AsyncRead + AsyncWrite + Send + 'static) -> Response {
    stream(async move |lines| {
        let (mut from_peer, mut to_peer) = tokio::io::split(peer);
        let mut input = body.into_data_stream();
        let feed = async {
            // A process may exit with input unread, and its output still counts.
            while let Some(Ok(piece)) = input.next().await {
                let _ = to_peer.write_all(&piece).await;
            }
        };
        let drain = async {
            let mut piece = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from_peer.read(&mut piece).await {
                lines.send_bytes(piece[..length].into()).await?;
            }
            Ok(())
        };
        tokio::select! {
            () = feed => Ok(()),
            outcome = drain => outcome,
        }
    })
}
