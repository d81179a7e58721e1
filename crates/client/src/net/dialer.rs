//! Opens connections that are fit to carry a secret.

use std::{error::Error, io, net::ToSocketAddrs, path::PathBuf, sync::OnceLock, time::Duration};

use hyper::{
    body::Body,
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

use super::{Address, tls};

/// The time for connecting and the TLS handshake together.
const DIAL_TIMEOUT: Duration = Duration::from_secs(4);

/// What a server must show before it is sent a secret.
#[derive(Debug, Clone, Default)]
pub struct Trust {
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The name to look for in a certificate, in place of the address's host.
    pub server_name: Option<String>,
    /// Plain HTTP will do beyond loopback too.
    pub allows_plain: bool,
}

/// Opens HTTP connections: with TLS, or on loopback, unless its [`Trust`] allows otherwise.
pub struct Dialer {
    trust: Trust,
    /// The system's authorities are read only once they are needed.
    tls: OnceLock<TlsConnector>,
}

impl Dialer {
    pub fn new(trust: &Trust) -> anyhow::Result<Self> {
        let own = trust.ca_file.as_deref().map(|file| tls::connector(Some(file))).transpose()?;
        Ok(Self { trust: trust.clone(), tls: own.map(OnceLock::from).unwrap_or_default() })
    }

    /// Fails if a secret must not be sent to this address.
    pub fn check(&self, address: &Address) -> io::Result<()> {
        if address.uses_tls || address.is_loopback() || self.trust.allows_plain {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "a token sent to {address} would cross the network in the clear; use https, or pass \
             --insecure-no-tls"
        )))
    }

    /// Connects. If this fails, nothing of a request has been sent.
    pub async fn dial<B>(&self, address: &Address) -> io::Result<SendRequest<B>>
    where
        B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        self.check(address)?;
        let dial = async {
            // tokio's own look-up would panic if it could not make a thread.
            let target = (address.host.clone(), address.port);
            let found = ganger_blocking::run(move || target.to_socket_addrs()).await??;
            let stream = TcpStream::connect(found.as_slice()).await?;
            stream.set_nodelay(true)?;
            if !address.uses_tls {
                return handshake(stream).await;
            }
            let name = self.trust.server_name.as_ref().unwrap_or(&address.host);
            let name = ServerName::try_from(name.clone()).map_err(io::Error::other)?;
            handshake(self.connector()?.connect(name, stream).await?).await
        };
        timeout(DIAL_TIMEOUT, dial).await.map_err(|_| io::ErrorKind::TimedOut)?
    }

    fn connector(&self) -> io::Result<&TlsConnector> {
        if let Some(connector) = self.tls.get() {
            return Ok(connector);
        }
        let connector = tls::connector(None).map_err(io::Error::other)?;
        Ok(self.tls.get_or_init(|| connector))
    }
}

/// Speaks HTTP on `stream`, until the reply to the last request is read or dropped.
pub async fn handshake<B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> io::Result<SendRequest<B>>
where
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let (sender, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(sender)
}
