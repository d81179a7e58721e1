//! What a request shows to say who sends it.

use std::sync::Arc;

use axum::http::{HeaderMap, header};
use ganger_api::Error;
use ganger_spec::Name;
use ganger_task_env::TaskToken;

use super::Caller;

/// What a request came with, before any of it is verified. The type has no `Debug`, so that a
/// secret cannot slip into a log.
pub enum Credential {
    /// The request came through the server's own socket.
    Socket,
    /// The request came through the socket of a shared server.
    Peer(Arc<Caller>),
    Token(String),
    /// The request came through the socket of a follower, which runs as `account`.
    Vouched {
        secret: String,
        account: Name,
    },
}

impl Credential {
    /// Reads the `Authorization` of a request that came over TCP or the tasks' socket.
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

    /// The attempt's token that this claims to be. The route finds out whether it is genuine.
    pub fn task_token(&self) -> Result<TaskToken, Error> {
        if let Self::Token(text) = self
            && let Ok(token) = text.parse()
        {
            return Ok(token);
        }
        Err(Error::unauthenticated("this route takes only an attempt's credential"))
    }

    /// The `Authorization` with which a follower that runs as `account` forwards the request.
    pub fn forwarded(&self, account: &Name, peer_secret: &str) -> String {
        match self {
            Self::Socket => format!("Controller {peer_secret} {account}"),
            // A shared server has no followers.
            Self::Peer(_) => String::new(),
            Self::Token(secret) => format!("Bearer {secret}"),
            Self::Vouched { secret, account } => format!("Controller {secret} {account}"),
        }
    }
}
