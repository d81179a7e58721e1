//! Calls to the controller. Each is one HTTP/1.0 exchange, which ends when the connection does.

use std::{
    env,
    fs::File,
    io::{self, ErrorKind, Read, Write},
    net::{IpAddr, Ipv4Addr},
    os::{fd::AsRawFd, unix::net::UnixStream},
    path::Path,
    sync::Arc,
    thread::sleep,
    time::{Duration, Instant},
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use serde::Deserialize;

use crate::{
    Error, Result,
    peer::dial,
    wire::{INVITATION_VARIABLE, Invitation, ROUTE, TeamNews, TeamRequest},
};

/// More than the controller holds a call, and than an election takes.
const PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// An outage that lasts this long is mentioned on standard error.
const WORTH_A_WORD: Duration = Duration::from_secs(10);

pub struct Controller {
    invitation: Invitation,
    tls: Option<Arc<ClientConfig>>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Controller {
    pub fn from_env() -> Result<Self> {
        let outside = || Error::Invalid("this is no task with `team` in its job file".into());
        let json = env::var(INVITATION_VARIABLE).map_err(|_| outside())?;
        let invitation: Invitation = serde_json::from_str(&json).map_err(|_| outside())?;
        let tls = invitation.authorities.as_deref().map(trusting).transpose()?;
        Ok(Self { invitation, tls })
    }

    /// The address from which this process reaches the controller, and so its peers.
    pub fn own_ip(&self) -> Result<IpAddr> {
        match self.invitation.url.split_once("://") {
            Some((_, authority)) => {
                self.persist(|| Ok(Ok(dial(authority, PATIENCE)?.local_addr()?.ip())))
            }
            None => Ok(Ipv4Addr::LOCALHOST.into()),
        }
    }

    pub fn call(&self, request: &TeamRequest) -> Result<TeamNews> {
        let body = serde_json::to_string(request).map_err(Error::failed)?;
        let (token, length) = (&self.invitation.token, body.len());
        let request = format!(
            "POST {ROUTE} HTTP/1.0\r\nHost: ganger\r\nAuthorization: Bearer {token}\r\n\
             Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        self.persist(|| understand(&self.exchange(&request)?))
    }

    /// Tasks outlive the controller, so its absence is waited out for as long as it lasts.
    fn persist<T>(&self, attempt: impl Fn() -> io::Result<Result<T>>) -> Result<T> {
        let (url, mut since) = (&self.invitation.url, Some(Instant::now()));
        loop {
            let error = match attempt() {
                Ok(outcome) => return outcome,
                Err(error) => error,
            };
            if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) {
                return Err(Error::Failed(format!("cannot talk to {url}: {error}")));
            }
            if since.take_if(|since| since.elapsed() > WORTH_A_WORD).is_some() {
                let _ = writeln!(io::stderr(), "ganger: still trying to reach {url}: {error}");
            }
            sleep(RETRY_PAUSE);
        }
    }

    fn exchange(&self, request: &str) -> io::Result<String> {
        let Invitation { url, name, .. } = &self.invitation;
        if let Some(path) = url.strip_prefix("unix:") {
            return converse(connect_to_socket(path.as_ref())?, request);
        }
        let authority = url.split_once("://").map_or(url.as_str(), |(_, rest)| rest);
        let stream = dial(authority, PATIENCE)?;
        let Some(tls) = &self.tls else { return converse(stream, request) };
        let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host);
        let name = ServerName::try_from(name.as_deref().unwrap_or(host.trim_matches(['[', ']'])));
        let connection =
            ClientConnection::new(Arc::clone(tls), name.map_err(io::Error::other)?.to_owned());
        converse(StreamOwned::new(connection.map_err(io::Error::other)?, stream), request)
    }
}

/// A socket's path is limited to 107 bytes, so a longer one is reached through its open folder.
fn connect_to_socket(path: &Path) -> io::Result<UnixStream> {
    let stream = match (UnixStream::connect(path), path.parent().zip(path.file_name())) {
        (Err(error), Some((folder, name))) if error.kind() == ErrorKind::InvalidInput => {
            let folder = File::open(folder)?;
            UnixStream::connect(
                Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
            )?
        }
        (stream, _) => stream?,
    };
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

fn converse(mut stream: impl Read + Write, request: &str) -> io::Result<String> {
    stream.write_all(request.as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

/// The outer error is one that may pass.
fn understand(reply: &str) -> io::Result<Result<TeamNews>> {
    let (head, body) = reply.split_once("\r\n\r\n").ok_or(ErrorKind::UnexpectedEof)?;
    let message = || serde_json::from_str(body).map_or(body.to_owned(), |it: Refusal| it.message);
    Ok(match head.split(' ').nth(1).and_then(|status| status.parse().ok()) {
        Some(200) => Ok(serde_json::from_str(body)?),
        Some(401) => Err(Error::Replaced),
        Some(400..500_u16) => Err(Error::Invalid(message())),
        _ => return Err(io::Error::other(message())),
    })
}

#[allow(deprecated, reason = "the successor, aws-lc, is a far heavier build")]
fn trusting(authorities: &str) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten(),
    );
    let provider = rustls::crypto::ring::default_provider().into();
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(builder.map_err(Error::failed)?.with_root_certificates(roots).with_no_client_auth().into())
}
