//! The server's end of a session: meeting the helper that runs in the attempt.

use std::{io, time::Duration};

use ganger_api::Error;
use ganger_engine::{Connection, Plan};
use ganger_linux::peer_uid;
use tokio::{
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use super::{address, door_of, new_door};

/// How long a helper has to start, in an attempt that runs.
const HELPER_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// Listens at a new door, has `invite` send a helper there, and waits for that helper.
pub async fn to_new_helper(
    plan: &Plan,
    invite: impl FnOnce(String),
) -> Result<Box<dyn Connection>, Error> {
    let door = new_door();
    let listener = listen(&door).map_err(Error::unavailable)?;
    invite(door);
    meet(plan, || async { Ok(listener.accept().await?.0) }).await
}

/// Connects to the helper that waits in front of the job's task with `input`.
pub async fn to_input(plan: &Plan) -> Result<Box<dyn Connection>, Error> {
    let door = plan.spec().tasks.values().find_map(door_of);
    let door = door.ok_or_else(|| Error::conflict("the job takes no input"))?;
    meet(plan, || async { connect(door) }).await
}

fn listen(door: &str) -> io::Result<UnixListener> {
    let listener = std::os::unix::net::UnixListener::bind_addr(&address(door)?)?;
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
) -> Result<Box<dyn Connection>, Error> {
    let uid =
        plan.submission.run_as.as_ref().map_or(rustix::process::geteuid().as_raw(), |it| it.uid);
    let helper = async {
        loop {
            match next().await {
                Ok(stream) if peer_uid(&stream) == Some(uid) => return stream,
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    };
    let late = |_| Error::conflict("the attempt cannot be entered; it may be starting or stopping");
    Ok(Box::new(timeout(HELPER_TIMEOUT, helper).await.map_err(late)?))
}
