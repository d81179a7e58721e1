//! The Unix sockets that the server listens on.

use std::{io, os::unix::net, path::PathBuf, sync::Arc};

use anyhow::Context;
use ganger_client::Home;
use tokio::{net::UnixListener, task::JoinHandle};

use crate::front::{self, Front};

pub struct Sockets(Vec<Socket>);

struct Socket {
    kind: Kind,
    path: PathBuf,
    accepting: JoinHandle<()>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// For the server's own account.
    Own,
    Tasks,
    Shared,
}

impl Sockets {
    pub fn open(front: &Arc<Front>) -> anyhow::Result<Self> {
        let mut sockets =
            vec![Socket::open(Kind::Own, front).context("cannot listen on the socket")?];
        if front.host.engine.runs_tasks_here() {
            // A full disk must not keep the server from starting.
            match Socket::open(Kind::Tasks, front) {
                Ok(socket) => sockets.push(socket),
                Err(error) => tracing::warn!("teams cannot reach this server: {error}"),
            }
        }
        if front.host.sharing.is_some() {
            sockets.push(
                Socket::open(Kind::Shared, front).context("cannot listen on the shared socket")?,
            );
        }
        Ok(Self(sockets))
    }

    /// Says whether any had been deleted. Connections that are open go on.
    pub fn reopen_deleted(&mut self, front: &Arc<Front>) -> io::Result<bool> {
        let mut was_deleted = false;
        for socket in self.0.iter_mut().filter(|socket| !socket.path.exists()) {
            socket.accepting.abort();
            *socket = Socket::open(socket.kind, front)?;
            was_deleted = true;
        }
        Ok(was_deleted)
    }
}

impl Socket {
    fn open(kind: Kind, front: &Arc<Front>) -> io::Result<Self> {
        let (host, front) = (&front.host, Arc::clone(front));
        let (path, accepting) = match kind {
            Kind::Own => {
                let listener = register(host.home.listen()?)?;
                (host.home.socket(), tokio::spawn(front::serve_socket(front, listener)))
            }
            Kind::Tasks => {
                let listener = register(Home::listen_for_tasks(&host.task_socket())?)?;
                (host.task_socket(), tokio::spawn(front::serve_tasks(front, listener)))
            }
            Kind::Shared => {
                let folder =
                    &host.sharing.as_ref().expect("only a shared server has this one").folder;
                (
                    folder.socket(),
                    tokio::spawn(front::serve_everybody(front, register(folder.listen()?)?)),
                )
            }
        };
        Ok(Self { kind, path, accepting })
    }
}

fn register(listener: net::UnixListener) -> io::Result<UnixListener> {
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}
