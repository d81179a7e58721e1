//! A stand-in for Kubernetes that has no node and no pod. Jobs are admitted there, and wait.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::json;

use super::Sandbox;

impl Sandbox {
    /// Returns the options of `serve` that use it. Its default namespace is `lab`.
    pub fn empty_cluster(&self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                thread::spawn(|| answer(connection));
            }
        });
        let config = json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "namespace": "lab"}}],
            "clusters": [{"name": "it", "cluster": {"server": server}}],
        });
        self.write("empty.kubeconfig", config.to_string());
        "--engine kubernetes --kubeconfig empty.kubeconfig --default-image any".into()
    }
}

/// Every list is empty, and no watch ever has news.
fn answer(mut stream: TcpStream) -> io::Result<()> {
    let mut lines = BufReader::new(stream.try_clone()?).lines().map_while(Result::ok);
    let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
    stream.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n")?;
    if head.first().is_some_and(|request| request.contains("watch=true")) {
        lines.for_each(drop);
        return Ok(());
    }
    stream.write_all(br#"{"metadata": {"resourceVersion": "1"}, "items": []}"#)
}
