//! The API with no client in between.

use std::{
    io::{Read, Write},
    os::unix::net::UnixStream,
};

use super::{Sandbox, TIMEOUT};

impl Sandbox {
    /// Sends a request such as `GET /v1/jobs`, and leaves the reply unread.
    pub fn send(&self, request: &str, body: &str) -> UnixStream {
        let mut socket = UnixStream::connect(self.home.join("socket")).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let headers = format!(
            "Host: ganger\r\nContent-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        socket
            .write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes())
            .unwrap();
        socket
    }

    /// The reply's status and body.
    pub fn http(&self, request: &str, body: &str) -> (u16, String) {
        let mut reply = String::new();
        self.send(request, body).read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }
}
