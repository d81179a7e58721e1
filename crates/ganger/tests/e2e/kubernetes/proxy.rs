//! A cluster that is reached through a proxy.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use ganger_api::JobState::Succeeded;
use serde_json::{Value, json};

use super::rig::{Namespace, Rig, kubectl};

/// Answers a `CONNECT`, and carries the bytes both ways.
fn tunnel(mut client: TcpStream, targets: &mpsc::Sender<String>) -> io::Result<()> {
    let lines = BufReader::new(&client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let mut server = TcpStream::connect(target)?;
    let _ = targets.send(target.to_owned());
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from_server, &mut to_client));
    io::copy(&mut client, &mut server)?;
    server.shutdown(Shutdown::Both)
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_kubeconfigs_proxy_is_used() {
    let (listener, (targets, seen)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let mut config: Value = kubectl("config view --minify --flatten -o json").exits(0).json();
    let cluster = &mut config["clusters"][0]["cluster"];
    cluster["proxy-url"] = format!("http://{}", listener.local_addr().unwrap()).into();
    let server = cluster["server"].clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let targets = targets.clone();
            thread::spawn(move || tunnel(client, &targets));
        }
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();

    let g = Rig::with(Namespace::shared(), file.path().to_str().unwrap(), "");
    let job = g.start("echo through", json!({}));
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.ok(&format!("logs {job}")).text(), "through\n");
    assert_eq!(server, format!("https://{}", seen.try_recv().unwrap()));
}
