//! Routes that join a client to a process in an attempt. Request and reply flow at the same time.

use std::{io, sync::Arc, time::Duration};

use axum::{body::Body, extract::State, response::Response};
use futures_util::StreamExt;
use ganger_api::{Error, Part, SessionInput, SessionOutput};
use ganger_controller::find_part;
use ganger_core::{AttemptId, Core, Plan};
use ganger_local::session;
use ganger_spec::{JobId, JobRef};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use super::http::{JobPath, Params, Refusals, Refused, stream};
use crate::{EngineConfig, access::Caller, app::App};

/// For a helper to start, in an attempt that runs.
const PATIENCE: Duration = Duration::from_secs(10);
const KNOCK_PAUSE: Duration = Duration::from_millis(5);

/// Run a command inside a running attempt
///
/// It has the task's account, folder, environment and limits, and ends with the attempt or the request.
#[utoipa::path(post, path = "/v1/jobs/{job}/exec", params(JobPath, Part), request_body(content = SessionInput, content_type = "application/x-ndjson"), responses((status = 200, body = SessionOutput, content_type = "application/x-ndjson"), Refusals))]
pub async fn exec(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    Params(part): Params<Part>,
    body: Body,
) -> Result<Response, Refused> {
    let id = own_job(&app, &caller, job).await?;
    let (plan, running) =
        app.driver.ask(move |driver| running(driver.control.core(), id, &part)).await?;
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
    if let EngineConfig::Kubernetes(cluster) = &app.host.engine {
        let pod = ganger_kube::visit(cluster, &app.installation, attempt).await;
        return Ok(converse(body, pod.map_err(Error::unavailable)?));
    }
    let door = session::new_door();
    let listener = listen(&door).map_err(Error::unavailable)?;
    let invite = move |driver: &mut crate::driver::Driver| {
        driver.engine.visit(attempt, door);
        Ok(())
    };
    app.driver.ask(invite).await?;
    let helper = meet(&plan, || async { Ok(listener.accept().await?.0) }).await?;
    Ok(converse(body, helper))
}

/// Be the input of a task that has `input`
///
/// It is answered once the task runs. A terminal can be attached to again, within 30s.
#[utoipa::path(post, path = "/v1/jobs/{job}/attach", params(JobPath), request_body(content = SessionInput, content_type = "application/x-ndjson"), responses((status = 200, body = SessionOutput, content_type = "application/x-ndjson"), Refusals))]
pub async fn attach(
    State(app): State<Arc<App>>,
    caller: Caller,
    JobPath(job): JobPath,
    body: Body,
) -> Result<Response, Refused> {
    let id = own_job(&app, &caller, job).await?;
    let mut subscription = app.watchers.subscribe(id);
    loop {
        let look = move |driver: &mut crate::driver::Driver| {
            running(driver.control.core(), id, &Part::default())
        };
        let (plan, running) = app.driver.ask(look).await?;
        let door = plan.spec().tasks.values().find_map(session::door_of);
        let door = door.ok_or_else(|| Error::conflict(format!("job {id} takes no input")))?;
        // An attempt that is ending still runs, and has no door any more.
        tokio::select! {
            met = meet(&plan, || async { connect(door) }), if !running.is_empty() => {
                if let Ok(helper) = met {
                    return Ok(converse(body, helper));
                }
            }
            changed = subscription.state.changed() => changed.map_err(Error::unavailable)?,
        }
    }
}

async fn own_job(app: &Arc<App>, caller: &Caller, job: JobRef) -> Result<JobId, Error> {
    let record = app.find(caller, job).await?;
    caller.check_may_run_as(&record.owner).map(|()| record.id)
}

fn running(core: &Core, id: JobId, part: &Part) -> Result<(Arc<Plan>, Vec<AttemptId>), Error> {
    let job = core.job(id).ok_or_else(|| Error::conflict(format!("job {id} has ended")))?;
    let part = find_part(job.plan(), part.task.as_ref(), part.index)?;
    let attempts = core.slots_of(job).filter_map(|slot| Some((slot.task, slot.live().next()?)));
    let running = attempts.filter(|(task, it)| {
        it.started.is_some() && part.is_none_or(|part| part.covers(*task, it.index))
    });
    Ok((Arc::clone(job.plan()), running.map(|(_, attempt)| attempt.id).take(2).collect()))
}

fn listen(door: &str) -> io::Result<UnixListener> {
    let listener = std::os::unix::net::UnixListener::bind_addr(&session::address(door)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// It does not wait, as the listener may be anybody's.
fn connect(door: &str) -> io::Result<UnixStream> {
    use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(door.as_bytes())?)?;
    UnixStream::from_std(socket.into())
}

/// Any user can come to a door, so only a process of the job's own account will do.
async fn meet<F: Future<Output = io::Result<UnixStream>>>(
    plan: &Plan,
    next: impl Fn() -> F,
) -> Result<UnixStream, Error> {
    let uid =
        plan.submission.run_as.as_ref().map_or(rustix::process::geteuid().as_raw(), |it| it.uid);
    let helper = async {
        loop {
            match next().await {
                Ok(stream) if session::peer_uid(&stream) == Some(uid) => return stream,
                _ => sleep(KNOCK_PAUSE).await,
            }
        }
    };
    let late = |_| Error::conflict("the attempt cannot be entered; it may be starting or stopping");
    timeout(PATIENCE, helper).await.map_err(late)
}

fn converse(body: Body, peer: impl AsyncRead + AsyncWrite + Send + 'static) -> Response {
    stream(async move |lines| {
        let ((mut from_peer, mut to_peer), mut input) =
            (tokio::io::split(peer), body.into_data_stream());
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
