//! What a request shows to say who sends it.

use axum::http::{HeaderMap, header};
use ganger_api::Error;
use ganger_spec::Name;

/// It has no `Debug`, so that it cannot slip into a log.
pub enum Credential {
    /// It came through the server's own socket.
    Socket,
    /// It came through the socket of a shared server.
    Peer(std::sync::Arc<super::Caller>),
    Token(String),
    /// It came through the socket of a follower, which runs as `account`.
    Vouched {
        secret: String,
        account: Name,
    },
}

impl Credential {
    /// Of a request over TCP.
    pub fn of(headers: &HeaderMap) -> Result<Self, Error> {
        let parse = || {
            let text = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
            match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                [scheme, secret] if scheme.eq_ignore_ascii_case("bearer") => {
                    Some(Self::Token(secret.into()))
                }
                ["Controller", secret, account] => {
                    Some(Self::Vouched { secret: secret.into(), account: account.parse().ok()? })
                }
                _ => None,
            }
        };
        parse().ok_or_else(|| {
            Error::unauthenticated("a token is needed, as `Authorization: Bearer TOKEN`")
        })
    }

    /// Whether it is genuine is for the route to find out.
    pub fn pass(&self) -> Result<ganger_task_env::TaskToken, Error> {
        let pass = if let Self::Token(text) = self { text.parse().ok() } else { None };
        pass.ok_or_else(|| Error::unauthenticated("this route takes only an attempt's credential"))
    }

    /// The `Authorization` with which a follower that runs as `account` forwards the request.
    pub fn passed_on(&self, account: &Name, peer_secret: &str) -> String {
        match self {
            Self::Socket => format!("Controller {peer_secret} {account}"),
            // A shared server has no followers.
            Self::Peer(_) => String::new(),
            Self::Token(secret) => format!("Bearer {secret}"),
            Self::Vouched { secret, account } => format!("Controller {secret} {account}"),
        }
    }
}
