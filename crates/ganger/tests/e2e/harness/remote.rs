//! Users who reach a server over TCP, and certificates for it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use super::{Finished, Running, Sandbox, TIMEOUT};

/// Somebody on another machine, with a token.
pub struct User {
    pub machine: Sandbox,
    pub url: String,
    pub secret: String,
}

impl Sandbox {
    /// `options` are those of `token create`.
    #[track_caller]
    pub fn user(&self, name: &str, options: &str) -> User {
        let secret = self.ok(&format!("token create {name} {options}")).text().trim_end().into();
        User { machine: Sandbox::without_server(), url: self.server().listening.unwrap(), secret }
    }

    /// Writes `NAME.crt`, which is its own authority and names 127.0.0.1, and `NAME.key`.
    /// Returns the certificate's path.
    pub fn certify(&self, name: &str) -> String {
        self.certify_for(name, "127.0.0.1")
    }

    pub fn certify_for(&self, name: &str, host: &str) -> String {
        let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
        self.write(&format!("{name}.key"), made.signing_key.serialize_pem());
        self.write(&format!("{name}.crt"), made.cert.pem());
        self.path(&format!("{name}.crt")).display().to_string()
    }
}

impl User {
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.machine.command(line);
        command.env("GANGER_SERVER", &self.url).env("GANGER_TOKEN", &self.secret);
        command
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Finished {
        self.spawn(line).finish()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Finished {
        self.run(line).exits(0)
    }

    #[track_caller]
    pub fn submit(&self, arguments: &str) -> String {
        self.ok(&format!("submit {arguments}")).text().trim_end().into()
    }

    #[track_caller]
    pub fn is_refused(&self, line: &str, parts: &[&str]) {
        self.run(line).exits(2).mentions(parts);
    }

    /// A plain connection to the server.
    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.url.split_once("//").unwrap().1).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    /// The status and body of the reply to a request such as `GET /v1/jobs`, which has no body.
    pub fn http(&self, request: &str) -> (u16, String) {
        self.http_with(request, &format!("Authorization: Bearer {}", self.secret))
    }

    /// With `header` in place of the token.
    pub fn http_with(&self, request: &str, header: &str) -> (u16, String) {
        let (mut stream, mut reply) = (self.connect(), Vec::new());
        stream.write_all(format!("{request} HTTP/1.0\r\n{header}\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let reply = String::from_utf8_lossy(&reply);
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }
}
