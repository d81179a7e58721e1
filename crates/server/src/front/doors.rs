//! Accepts connections. Over TCP, anybody may knock, so all that they can take up is bounded.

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

use super::{Door, Front};
use crate::{Listen, access::Caller, app::blocking};

const LARGEST_HEAD: usize = 64 << 10;
/// Connections to a shared server, so that one user cannot take all its descriptors.
const MOST_OF_ONE_USER: usize = 1024;
/// After a failure to accept, which is mostly for want of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct TcpDoor {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    room: Arc<Semaphore>,
    patience: Duration,
    long_patience: Duration,
}

impl TcpDoor {
    pub fn new(listener: std::net::TcpListener, listen: &Listen) -> anyhow::Result<Self> {
        listener.set_nonblocking(true)?;
        // A forwarded request takes two descriptors, and the store and the engine need theirs.
        let descriptors = process::getrlimit(process::Resource::Nofile).current;
        let affordable = descriptors.map_or(usize::MAX, |limit| limit as usize / 3);
        Ok(Self {
            listener: TcpListener::from_std(listener)?,
            tls: listen.certificate.as_ref().map(Certificate::acceptor).transpose()?,
            room: Arc::new(Semaphore::new(listen.most_connections.min(affordable))),
            patience: listen.patience,
            long_patience: listen.long_patience(),
        })
    }

    async fn receive(&self, front: &Arc<Front>, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        // The kernel then ends a connection whose client has vanished, or has stopped reading.
        sockopt::set_socket_keepalive(&stream, true)?;
        sockopt::set_tcp_keepidle(&stream, self.long_patience)?;
        sockopt::set_tcp_keepintvl(&stream, self.patience)?;
        sockopt::set_tcp_user_timeout(&stream, self.long_patience.as_millis() as u32)?;
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(self.patience).max_buf_size(LARGEST_HEAD);
        let door = Door::Open { body_limit: self.long_patience };
        match &self.tls {
            None => converse(front, door, None, http, stream).await,
            Some(tls) => {
                let stream = timeout(self.patience, tls.accept(stream)).await??;
                converse(front, door, None, http, stream).await;
            }
        }
        Ok(())
    }
}

pub async fn serve_tcp(front: Arc<Front>, door: TcpDoor) {
    let door = Arc::new(door);
    loop {
        let Ok((stream, _)) = door.listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        // One too many is closed at once, so that its client can try another controller.
        let Ok(place) = Arc::clone(&door.room).try_acquire_owned() else { continue };
        let (front, door) = (Arc::clone(&front), Arc::clone(&door));
        tokio::spawn(async move {
            let _ = door.receive(&front, stream).await;
            drop(place);
        });
    }
}

pub async fn serve_socket(front: Arc<Front>, listener: UnixListener) {
    serve_locally(&front, Door::Socket, listener).await
}

pub async fn serve_tasks(front: Arc<Front>, listener: UnixListener) {
    serve_locally(&front, Door::Open { body_limit: Duration::from_secs(60) }, listener).await
}

pub async fn serve_everybody(front: Arc<Front>, listener: UnixListener) {
    let mut rooms = HashMap::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (Ok(peer), Some(sharing)) = (stream.peer_cred(), front.host.sharing.clone()) else {
            continue;
        };
        let room =
            rooms.entry(peer.uid()).or_insert_with(|| Arc::new(Semaphore::new(MOST_OF_ONE_USER)));
        let (front, Ok(place)) = (Arc::clone(&front), Arc::clone(room).try_acquire_owned()) else {
            continue;
        };
        tokio::spawn(async move {
            let caller =
                blocking(move || Caller::of_peer(peer.uid(), &sharing).map(Arc::new)).await;
            converse(&front, Door::Shared(caller), peer_of(&stream), http1::Builder::new(), stream)
                .await;
            drop(place);
        });
    }
}

async fn serve_locally(front: &Arc<Front>, door: Door, listener: UnixListener) -> ! {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (front, door) = (Arc::clone(front), door.clone());
        tokio::spawn(async move {
            converse(&front, door, peer_of(&stream), http1::Builder::new(), stream).await
        });
    }
}

fn peer_of(stream: &UnixStream) -> Option<Peer> {
    let credentials = stream.peer_cred().ok()?;
    Some(Peer { pid: credentials.pid()?, uid: credentials.uid() })
}

async fn converse(
    front: &Arc<Front>,
    door: Door,
    peer: Option<Peer>,
    http: http1::Builder,
    stream: impl AsyncRead + AsyncWrite + Unpin,
) {
    let answer = service_fn(|mut request: Request<Incoming>| {
        if let Some(peer) = peer {
            request.extensions_mut().insert(peer);
        }
        let (front, door) = (Arc::clone(front), door.clone());
        async move { Ok::<_, Infallible>(front.answer(door, request.map(Body::new)).await) }
    });
    // How a connection ends is its client's business.
    let _ = http.serve_connection(TokioIo::new(stream), answer).await;
}
