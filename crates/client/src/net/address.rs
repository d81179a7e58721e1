//! A server's URL.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use ganger_spec::BadValue;
use hyper::Uri;
use serde::{Deserialize, Serialize};

/// `http://HOST[:PORT]` or `https://HOST[:PORT]`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub uses_tls: bool,
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn of(socket: SocketAddr, uses_tls: bool) -> Self {
        Self { uses_tls, host: socket.ip().to_string(), port: socket.port() }
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// The host and port, as the `Host` header has them.
    pub fn authority(&self) -> String {
        let Self { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }
}

impl FromStr for Address {
    type Err = BadValue;

    /// The error does not quote the text, which may hold a token by mistake.
    fn from_str(text: &str) -> Result<Self, BadValue> {
        let parse = || {
            let uri: Uri = text.parse().ok()?;
            let (uses_tls, default_port) = match uri.scheme_str()? {
                "http" => (false, 80),
                "https" => (true, 443),
                _ => return None,
            };
            let host = uri.host().filter(|host| !host.is_empty())?;
            let port = match uri.authority()?.as_str().strip_prefix(host)? {
                "" => default_port,
                rest => rest.strip_prefix(':')?.parse().ok()?,
            };
            let host = host.trim_matches(['[', ']']).to_owned();
            let has_no_path = uri.path() == "/" && uri.query().is_none();
            has_no_path.then_some(Self { uses_tls, host, port })
        };
        parse().ok_or_else(|| {
            BadValue("a server's URL is https://HOST[:PORT] or http://HOST[:PORT]".into())
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}://{}", if self.uses_tls { "https" } else { "http" }, self.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_scheme_a_host_and_a_port_make_an_address() {
        for (text, shown, is_loopback) in [
            ("http://localhost:7070/", "http://localhost:7070", true),
            ("https://[::1]", "https://[::1]:443", true),
            ("http://127.0.0.1.example", "http://127.0.0.1.example:80", false),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.is_loopback()), (shown, is_loopback));
        }
        for text in [
            "host:1",
            "ftp://host",
            "http://u:p@host",
            "http://a@a",
            "http://host/v1",
            "http://host:99999",
        ] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
