//! The Unix sockets that the server listens on.

use std::{io, os::unix::net, path::PathBuf, sync::Arc};

use anyhow::Context;
use ganger_client::Home;
use tokio::{net::UnixListener, task::JoinHandle};

use crate::listener::{self, Dispatcher};

/// The sockets that are open, each with the tokio task that accepts its connections.
pub struct Sockets(Vec<Socket>);

struct Socket {
    kind: Kind,
    path: PathBuf,
    accepting: JoinHandle<()>,
}

#[derive(Clone, Copy)]
enum Kind {
    /// The socket for the server's own account.
    Own,
    /// The socket for members of teams.
    Tasks,
    /// A shared server's socket for all accounts.
    Shared,
}

impl Sockets {
    pub fn open(dispatcher: &Arc<Dispatcher>) -> anyhow::Result<Self> {
        let mut sockets =
            vec![Socket::open(Kind::Own, dispatcher).context("cannot listen on the socket")?];
        if dispatcher.server.engine.runs_tasks_here() {
            // A full disk must not keep the server from starting.
            match Socket::open(Kind::Tasks, dispatcher) {
                Ok(socket) => sockets.push(socket),
                Err(error) => tracing::warn!("teams cannot reach this server: {error}"),
            }
        }
        if dispatcher.server.sharing.is_some() {
            sockets.push(
                Socket::open(Kind::Shared, dispatcher)
                    .context("cannot listen on the shared socket")?,
            );
        }
        Ok(Self(sockets))
    }

    /// Opens again the sockets that have been deleted, and says whether there were any.
    /// Connections that are open go on.
    pub fn reopen_deleted(&mut self, dispatcher: &Arc<Dispatcher>) -> io::Result<bool> {
        let mut was_deleted = false;
        for socket in self.0.iter_mut().filter(|socket| !socket.path.exists()) {
            socket.accepting.abort();
            *socket = Socket::open(socket.kind, dispatcher)?;
            was_deleted = true;
        }
        Ok(was_deleted)
    }
}

impl Socket {
    fn open(kind: Kind, dispatcher: &Arc<Dispatcher>) -> io::Result<Self> {
        let server = &dispatcher.server;
        let dispatcher = Arc::clone(dispatcher);
        let (path, accepting) = match kind {
            Kind::Own => {
                let listener = register(server.home.listen()?)?;
                (
                    server.home.socket(),
                    tokio::spawn(listener::serve_own_socket(dispatcher, listener)),
                )
            }
            Kind::Tasks => {
                let listener = register(Home::listen_for_tasks(&server.task_socket())?)?;
                (
                    server.task_socket(),
                    tokio::spawn(listener::serve_task_socket(dispatcher, listener)),
                )
            }
            Kind::Shared => {
                let folder =
                    &server.sharing.as_ref().expect("only a shared server has this one").folder;
                (
                    folder.socket(),
                    tokio::spawn(listener::serve_shared_socket(
                        dispatcher,
                        register(folder.listen()?)?,
                    )),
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
