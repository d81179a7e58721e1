//! One HTTP exchange with the controller, on a connection of its own.

use std::{
    error::Error as _,
    io::{self, ErrorKind},
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;

use super::io_thread::IoThread;
use crate::{
    error::{Error, Result},
    net::{connect_tcp, connect_unix},
    wire::Invitation,
};

/// The way to the controller. Once connected, an exchange ends within `timeout`.
pub struct Transport {
    route: Route,
    timeout: Duration,
    thread: IoThread,
}

enum Route {
    Unix(PathBuf),
    Tcp { authority: String, tls: Option<Tls> },
}

#[derive(Clone)]
struct Tls {
    connector: TlsConnector,
    server_name: ServerName<'static>,
}

impl Transport {
    pub fn new(invitation: &Invitation, timeout: Duration) -> Result<Self> {
        let Invitation { url, authorities, name, .. } = invitation;
        let route = match url.strip_prefix("unix:") {
            Some(path) => Route::Unix(path.into()),
            None => {
                let authority = url.split_once("://").map_or(url.as_str(), |(_, rest)| rest);
                let name = name.as_deref().unwrap_or(host_of(authority));
                let tls = authorities.as_deref().map(|pem| Tls::new(pem, name)).transpose()?;
                Route::Tcp { authority: authority.into(), tls }
            }
        };
        Ok(Self { route, timeout, thread: IoThread::start().map_err(Error::failed)? })
    }

    /// The address from which this process reaches the controller.
    pub fn own_ip(&self) -> io::Result<IpAddr> {
        match &self.route {
            Route::Unix(_) => Ok(Ipv4Addr::LOCALHOST.into()),
            Route::Tcp { authority, .. } => Ok(connect_tcp(authority)?.local_addr()?.ip()),
        }
    }

    /// Connects on the caller's thread, so that a slow look-up holds up no other call.
    pub fn send(&self, request: Request<Full<Bytes>>) -> io::Result<Response<Bytes>> {
        match &self.route {
            Route::Unix(path) => {
                let stream = connect_unix(path)?;
                stream.set_nonblocking(true)?;
                self.run(async { exchange(UnixStream::from_std(stream)?, request).await })
            }
            Route::Tcp { authority, tls } => {
                let stream = connect_tcp(authority)?;
                stream.set_nodelay(true)?;
                stream.set_nonblocking(true)?;
                let tls = tls.clone();
                self.run(async {
                    let stream = TcpStream::from_std(stream)?;
                    match tls {
                        Some(Tls { connector, server_name }) => {
                            exchange(connector.connect(server_name, stream).await?, request).await
                        }
                        None => exchange(stream, request).await,
                    }
                })
            }
        }
    }

    fn run(
        &self,
        exchange: impl Future<Output = io::Result<Response<Bytes>>> + Send + 'static,
    ) -> io::Result<Response<Bytes>> {
        let limit = self.timeout;
        self.thread.run(async move {
            tokio::time::timeout(limit, exchange).await.map_err(|_| ErrorKind::TimedOut)?
        })
    }
}

impl Tls {
    /// Trusts only the authorities in `pem`.
    #[allow(deprecated, reason = "the successor, aws-lc, is a far heavier build")]
    fn new(pem: &str, server_name: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
        let provider = rustls::crypto::ring::default_provider().into();
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::failed)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let server_name = ServerName::try_from(server_name.to_owned()).map_err(Error::failed)?;
        Ok(Self { connector: Arc::new(config).into(), server_name })
    }
}

/// Why TLS failed, if that is what failed. Unlike a broken connection, it would fail again.
pub fn tls_failure(error: &io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

/// The host of `HOST:PORT`, without the brackets of an IPv6 address.
fn host_of(authority: &str) -> &str {
    authority.rsplit_once(':').map_or(authority, |(host, _)| host).trim_matches(['[', ']'])
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> io::Result<Response<Bytes>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(to_io)?;
    // The connection ends once the reply is read or dropped.
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await.map_err(to_io)?.into_parts();
    Ok(Response::from_parts(head, body.collect().await.map_err(to_io)?.to_bytes()))
}

/// Brings out the cause, which hyper's own message leaves out.
fn to_io(error: hyper::Error) -> io::Error {
    match error.source().and_then(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => match tls_failure(cause) {
            Some(failure) => io::Error::new(cause.kind(), failure.clone()),
            None => io::Error::new(cause.kind(), cause.to_string()),
        },
        None => io::Error::other(error),
    }
}
