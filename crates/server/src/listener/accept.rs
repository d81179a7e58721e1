//! Accepts connections. Over TCP, anybody may connect, so all that they can take up is bounded.

use std::{collections::HashMap, convert::Infallible, io, sync::Arc, time::Duration};

use axum::body::Body;
use ganger_client::net::Certificate;
use ganger_linux::settings::Peer;
use hyper::{Request, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::{net::sockopt, process};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, UnixListener, UnixStream},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::dispatch::{Dispatcher, Origin};
use crate::{
    Listen,
    access::Caller,
    os::{ACCEPT_BACKOFF, blocking},
};

const LARGEST_HEAD: usize = 64 << 10;
/// The most connections of one user to a shared server, whose descriptors all users need.
const MOST_OF_ONE_USER: usize = 1024;
/// How long a task may take to send the body of a call on the tasks' socket.
const TASK_BODY_TIMEOUT: Duration = Duration::from_secs(60);

/// A bound TCP socket, with the limits that its clients are held to.
pub struct TcpEndpoint {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    /// One permit for each connection.
    permits: Arc<Semaphore>,
    head_timeout: Duration,
    body_timeout: Duration,
}

impl TcpEndpoint {
    pub fn new(listener: std::net::TcpListener, listen: &Listen) -> anyhow::Result<Self> {
        listener.set_nonblocking(true)?;
        // A forwarded request takes two descriptors, and the store and the engine need theirs.
        let descriptors = process::getrlimit(process::Resource::Nofile).current;
        let affordable = descriptors.map_or(usize::MAX, |limit| limit as usize / 3);
        Ok(Self {
            listener: TcpListener::from_std(listener)?,
            tls: listen.certificate.as_ref().map(Certificate::acceptor).transpose()?,
            permits: Arc::new(Semaphore::new(listen.max_connections.min(affordable))),
            head_timeout: listen.client_timeout,
            body_timeout: listen.body_timeout(),
        })
    }

    async fn receive(&self, dispatcher: &Arc<Dispatcher>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // The kernel then ends a connection whose client has vanished, or has stopped reading.
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, self.body_timeout)?;
        sockopt::set_tcp_keepintvl(&stream, self.head_timeout)?;
        sockopt::set_tcp_user_timeout(&stream, self.body_timeout.as_millis() as u32)?;
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(self.head_timeout)
            .max_buf_size(LARGEST_HEAD);
        let origin = Origin::Untrusted { body_timeout: self.body_timeout };
        match &self.tls {
            None => serve_connection(dispatcher, origin, None, http, stream).await,
            Some(tls) => {
                let stream = timeout(self.head_timeout, tls.accept(stream)).await??;
                serve_connection(dispatcher, origin, None, http, stream).await;
            }
        }
        Ok(())
    }
}

pub async fn serve_tcp(dispatcher: Arc<Dispatcher>, endpoint: TcpEndpoint) {
    let endpoint = Arc::new(endpoint);
    loop {
        let (stream, _) = next_connection(|| endpoint.listener.accept()).await;
        // One too many is closed at once, so that its client can try another controller.
        let Ok(permit) = Arc::clone(&endpoint.permits).try_acquire_owned() else {
            tracing::debug!("closed a connection, as there are too many");
            continue;
        };
        let dispatcher = Arc::clone(&dispatcher);
        let endpoint = Arc::clone(&endpoint);
        tokio::spawn(async move {
            if let Err(error) = endpoint.receive(&dispatcher, stream).await {
                tracing::debug!("a connection failed before its first request: {error}");
            }
            drop(permit);
        });
    }
}

pub async fn serve_own_socket(dispatcher: Arc<Dispatcher>, listener: UnixListener) {
    serve_unix(&dispatcher, Origin::OwnSocket, listener).await
}

pub async fn serve_task_socket(dispatcher: Arc<Dispatcher>, listener: UnixListener) {
    serve_unix(&dispatcher, Origin::Untrusted { body_timeout: TASK_BODY_TIMEOUT }, listener).await
}

/// Serves every account of the machine. The kernel says who is at the other end.
pub async fn serve_shared_socket(dispatcher: Arc<Dispatcher>, listener: UnixListener) {
    let Some(sharing) = &dispatcher.server.sharing else { return };
    let mut permits_by_uid = HashMap::new();
    loop {
        let (stream, _) = next_connection(|| listener.accept()).await;
        let Ok(credentials) = stream.peer_cred() else { continue };
        let uid = credentials.uid();
        let permits =
            permits_by_uid.entry(uid).or_insert_with(|| Arc::new(Semaphore::new(MOST_OF_ONE_USER)));
        let Ok(permit) = Arc::clone(permits).try_acquire_owned() else {
            tracing::debug!(uid, "closed a connection, as its account has too many");
            continue;
        };
        let dispatcher = Arc::clone(&dispatcher);
        let sharing = sharing.clone();
        tokio::spawn(async move {
            let caller = blocking(move || Caller::of_peer(uid, &sharing).map(Arc::new)).await;
            let origin = Origin::SharedSocket(caller);
            serve_connection(&dispatcher, origin, peer_of(&stream), http1::Builder::new(), stream)
                .await;
            drop(permit);
        });
    }
}

async fn serve_unix(dispatcher: &Arc<Dispatcher>, origin: Origin, listener: UnixListener) -> ! {
    loop {
        let (stream, _) = next_connection(|| listener.accept()).await;
        let dispatcher = Arc::clone(dispatcher);
        let origin = origin.clone();
        tokio::spawn(async move {
            serve_connection(&dispatcher, origin, peer_of(&stream), http1::Builder::new(), stream)
                .await
        });
    }
}

async fn next_connection<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(error) => tracing::debug!("cannot accept a connection: {error}"),
        }
        sleep(ACCEPT_BACKOFF).await;
    }
}

fn peer_of(stream: &UnixStream) -> Option<Peer> {
    let credentials = stream.peer_cred().ok()?;
    Some(Peer { pid: credentials.pid()?, uid: credentials.uid() })
}

async fn serve_connection(
    dispatcher: &Arc<Dispatcher>,
    origin: Origin,
    peer: Option<Peer>,
    http: http1::Builder,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) {
    let answer = service_fn(|mut request: Request<Incoming>| {
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        let dispatcher = Arc::clone(dispatcher);
        let origin = origin.clone();
        async move { Ok::<_, Infallible>(dispatcher.answer(origin, request.map(Body::new)).await) }
    });
    // How a connection ends is its client's business.
    let _ = http.serve_connection(TokioIo::new(stream), answer).await;
}
