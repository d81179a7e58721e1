//! A cluster that is reached through a proxy.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use ganger_api::JobState::Succeeded;
use serde_json::{Value, json};

use super::rig::{Namespace, Rig, kubeconfig, kubectl};
use crate::harness::{Sandbox, wait_until};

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

/// Returns the proxy's URL, and the targets of its tunnels.
fn start_proxy() -> (String, mpsc::Receiver<String>) {
    let (listener, (targets, seen)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let targets = targets.clone();
            thread::spawn(move || tunnel(client, &targets));
        }
    });
    (url, seen)
}

#[test]
#[ignore = "needs Kubernetes"]
fn https_proxy_is_used_unless_no_proxy_names_the_cluster() {
    let namespace = Namespace::shared();
    let server = kubectl("config view --minify -o jsonpath={..server}").exits(0);
    let (host, _) = server.text().trim_start_matches("https://").rsplit_once(':').unwrap();
    for (no_proxy, is_used) in [("example.com", true), (host, false)] {
        let ((url, seen), g) = (start_proxy(), Sandbox::without_server());
        let options = namespace.options(&kubeconfig());
        let _server = g.spawn_script(&format!(
            r#"HTTPS_PROXY={url} NO_PROXY={no_proxy} exec "$0" serve {options}"#
        ));
        wait_until("the server", || g.run("server status").status.success());
        wait_until("its nodes", || g.ok("node ls").text().contains("node-1"));
        assert_eq!(seen.try_recv().is_ok(), is_used);
        g.stop_server();
    }
}

#[test]
#[ignore = "needs Kubernetes"]
fn a_kubeconfigs_proxy_is_used() {
    let (url, seen) = start_proxy();
    let mut config: Value = kubectl("config view --minify --flatten -o json").exits(0).json();
    let cluster = &mut config["clusters"][0]["cluster"];
    cluster["proxy-url"] = url.into();
    let server = cluster["server"].clone();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();

    let g = Rig::with(Namespace::shared(), file.path().to_str().unwrap(), "");
    let job = g.start("echo through", json!({}));
    g.ends_clean(&job, Succeeded);
    assert_eq!(g.ok(&format!("logs {job}")).text(), "through\n");
    assert_eq!(server, format!("https://{}", seen.try_recv().unwrap()));
}
