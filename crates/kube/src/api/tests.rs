//! What is logged of calls and watches, against a small stand-in for the API server on loopback.

use std::{
    fs, io,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU16, Ordering},
    },
};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::sleep,
};
use tracing::{Level, subscriber::DefaultGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

use super::*;
use crate::{Cluster, Options};

const SECRET: &str = "hunter2";

/// What this crate has logged on the test's thread.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    fn capture(&self) -> DefaultGuard {
        let log = self.clone();
        let lines =
            tracing_subscriber::fmt::layer().without_time().with_writer(move || log.clone());
        let own = Targets::new().with_target("ganger_kube", Level::DEBUG);
        tracing::subscriber::set_default(tracing_subscriber::registry().with(own).with(lines))
    }

    fn lines_with(&self, words: &str) -> Vec<String> {
        let text = String::from_utf8(self.0.lock().unwrap().clone()).unwrap();
        text.lines().filter(|line| line.contains(words)).map(str::to_owned).collect()
    }

    async fn until(&self, count: usize, words: &str) {
        while self.lines_with(words).len() < count {
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Answers a watch with `watch_status` and then nothing more, and all else with an empty list.
async fn answer(mut stream: TcpStream, watch_status: Arc<AtomicU16>) -> io::Result<()> {
    let mut request = vec![0; 4096];
    let length = stream.read(&mut request).await?;
    let is_watch = String::from_utf8_lossy(&request[..length]).contains("watch=true");
    let status = if is_watch { watch_status.load(Ordering::Relaxed) } else { 200 };
    stream.write_all(format!("HTTP/1.1 {status} \r\nconnection: close\r\n\r\n").as_bytes()).await?;
    let body = match (is_watch, status) {
        (true, 200) => std::future::pending().await,
        (true, _) => json!({"code": status, "message": "not now"}),
        (false, _) => json!({"metadata": {"resourceVersion": "1"}, "items": [], "data": SECRET}),
    };
    stream.write_all(body.to_string().as_bytes()).await
}

async fn stand_in(watch_status: &Arc<AtomicU16>) -> Api {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let watch_status = Arc::clone(watch_status);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(answer(stream, Arc::clone(&watch_status)));
        }
    });
    let mut config = kube::Config::new(url.parse().unwrap());
    config.auth_info.token = Some(SECRET.to_owned().into());
    config.default_retry = false;
    Api::connect(Access::new(config, &[]), Arc::new(|| true)).unwrap()
}

/// Polls a watch of the nodes until `story` has ended.
async fn while_watching(api: &Api, story: impl Future<Output = ()>) {
    let watch = async {
        let nodes = kube::Api::<Node>::all(api.client.clone());
        let mut events = pin!(api.watch(nodes, "nodes".into(), 2));
        while events.next().await.is_some() {
            sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        () = watch => panic!("the watch has ended"),
        ended = timeout(Duration::from_secs(60), story) => ended.unwrap(),
    }
}

#[tokio::test]
async fn a_call_is_logged_without_its_token_query_or_bodies() {
    let log = Log::default();
    let _capturing = log.capture();
    let api = stand_in(&Arc::default()).await;
    let call = Call::create(&format!("/api/v1/secrets?a={SECRET}"), &json!({"data": SECRET}));
    api.send::<Value>(&call).await.unwrap();
    let lines = log.lines_with("cluster_call{verb=POST path=/api/v1/secrets}");
    assert!(lines[0].contains("status=200 duration="), "{lines:?}");
    assert_eq!(log.lines_with(SECRET), [""; 0]);
}

#[tokio::test]
async fn a_failing_watch_is_one_warning_and_is_said_to_be_back_though_nothing_changes() {
    let log = Log::default();
    let _capturing = log.capture();
    let status = Arc::new(AtomicU16::new(403));
    let story = async {
        log.until(5, "cannot watch nodes: not now").await;
        assert_eq!(log.lines_with("INFO"), [""; 0]);
        status.store(200, Ordering::Relaxed);
        log.until(1, "the watch of nodes is back").await;
    };
    while_watching(&stand_in(&status).await, story).await;
    assert_eq!((log.lines_with("WARN").len(), log.lines_with("INFO").len()), (1, 1));
}

#[tokio::test]
async fn a_watch_that_gets_no_answer_is_said_to_be_silent() {
    let log = Log::default();
    let _capturing = log.capture();
    let never_accepts = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", never_accepts.local_addr().unwrap());
    let api =
        Api::connect(Access::new(kube::Config::new(url.parse().unwrap()), &[]), Arc::new(|| true))
            .unwrap();
    while_watching(&api, log.until(1, "the watch of nodes has been silent for")).await;
    assert_eq!(log.lines_with("WARN").len(), 1);
}

/// Why no client can be had with this kubeconfig.
fn error_of(kubeconfig: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("kubeconfig");
    fs::write(&file, kubeconfig).unwrap();
    let cluster = match Cluster::find(Options { kubeconfig: Some(file), ..Options::default() }) {
        Ok(cluster) => cluster,
        Err(error) => return error,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let _inside = runtime.enter();
    client(&cluster.access).err().unwrap()
}

#[test]
fn no_error_quotes_a_kubeconfigs_credentials() {
    let config = |user: Value, proxy: Value| {
        json!({
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": "http://c.invalid", "proxy-url": proxy}}],
            "users": [{"name": "u", "user": user}],
        }).to_string()
    };
    let plugin = |script: String| {
        let exec = json!({"command": "sh", "args": ["-c", script], "interactiveMode": "Never"});
        config(json!({"exec": exec}), Value::Null)
    };
    let proxy = format!("ftp://me:{SECRET}@proxy.invalid");
    for (kubeconfig, words) in [
        (format!("users:\n- name: u\n  user:\n    token: {SECRET}\n    as: [\n"), "at line"),
        (plugin(format!("echo {SECRET}; echo log in first >&2; exit 1")), "log in first"),
        (plugin(format!("echo 'status: [{SECRET}'")), "not a credential"),
        (config(json!({}), proxy.into()), "ftp://proxy.invalid"),
    ] {
        let error = error_of(&kubeconfig);
        assert!(error.contains(words) && !error.contains(SECRET), "{error}");
    }
}
