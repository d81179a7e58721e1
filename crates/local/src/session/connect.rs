//! The server's end of a session: meeting the relay that runs in the attempt.

use std::{io, time::Duration};

use ganger_api::Error;
use ganger_engine::{Connection, Plan};
use ganger_linux::peer_uid;
use tokio::{
    net::{UnixListener, UnixStream},
    time::{sleep, timeout},
};

use super::{input_socket, new_socket_name, socket_address};

/// How long a relay has to start, in an attempt that runs.
const RELAY_START_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// Listens at a new socket, has `start_relay` start a relay with that socket's name, and waits for
/// it.
pub async fn to_new_relay(
    plan: &Plan,
    start_relay: impl FnOnce(String),
) -> Result<Box<dyn Connection>, Error> {
    let socket_name = new_socket_name();
    let listener = listen(&socket_name).map_err(Error::unavailable)?;
    start_relay(socket_name);
    meet(plan, || async { Ok(listener.accept().await?.0) }).await
}

/// Connects to the relay that waits in front of the job's task with `input`.
pub async fn to_input(plan: &Plan) -> Result<Box<dyn Connection>, Error> {
    let socket_name = plan.spec().tasks.values().find_map(input_socket);
    let socket_name = socket_name.ok_or_else(|| Error::conflict("the job takes no input"))?;
    meet(plan, || async { connect(socket_name) }).await
}

fn listen(socket_name: &str) -> io::Result<UnixListener> {
    let listener = std::os::unix::net::UnixListener::bind_addr(&socket_address(socket_name)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

/// Connects without waiting, as the listener may be anybody's.
fn connect(socket_name: &str) -> io::Result<UnixStream> {
    use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(socket_name.as_bytes())?)?;
    UnixStream::from_std(socket.into())
}

/// Waits for a connection with a process of the job's own account. Any user can reach an abstract
/// socket.
async fn meet<F: Future<Output = io::Result<UnixStream>>>(
    plan: &Plan,
    next: impl Fn() -> F,
) -> Result<Box<dyn Connection>, Error> {
    let uid = plan
        .submission
        .run_as
        .as_ref()
        .map_or(rustix::process::geteuid().as_raw(), |owner| owner.uid);
    let relay = async {
        loop {
            match next().await {
                Ok(stream) if peer_uid(&stream) == Some(uid) => return stream,
                _ => sleep(RETRY_PAUSE).await,
            }
        }
    };
    let late = |_| Error::conflict("the attempt cannot be entered; it may be starting or stopping");
    Ok(Box::new(timeout(RELAY_START_TIMEOUT, relay).await.map_err(late)?))
}
