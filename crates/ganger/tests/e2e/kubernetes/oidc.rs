//! A kubeconfig whose token comes from an OpenID Connect provider.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use ganger_api::JobState::Succeeded;
use serde_json::{Value, json};

use super::rig::{Namespace, Rig, kubectl};
use crate::harness::wait_until;

/// Its claims are `{"exp":1}`.
const EXPIRED: &str = "e30.eyJleHAiOjF9.unsigned";

/// Answers as a provider that rotates its refresh tokens, and passes on the form of each refresh.
fn provide(mut call: TcpStream, id_token: &str, forms: &mpsc::Sender<String>) -> io::Result<()> {
    let mut reader = BufReader::new(call.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut form = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut form)?;
    let body = if head[0].starts_with("GET /realm/.well-known/openid-configuration ") {
        json!({"token_endpoint": format!("http://{}/realm/token", call.local_addr()?)})
    } else {
        let _ = forms.send(form);
        json!({"id_token": id_token, "refresh_token": "secondtoken"})
    };
    write!(call, "HTTP/1.0 200 OK\r\n\r\n{body}")
}

#[test]
#[ignore = "needs Kubernetes"]
fn an_expired_oidc_token_is_refreshed_once_and_saved_for_kubectl() {
    let namespace = Namespace::shared();
    // The cluster trusts no provider, so the id token is that of an account.
    let id_token = namespace.kubectl("create token default").text().trim().to_owned();
    let name = &namespace.name;
    let _rights = Binding::of_default_account(name);

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = json!({
        "idp-issuer-url": format!("http://{}/realm", listener.local_addr().unwrap()),
        "client-id": "kubectl", "id-token": EXPIRED, "refresh-token": "firsttoken",
    });
    let (forms, refreshes) = mpsc::channel();
    let token = id_token.clone();
    thread::spawn(move || {
        for call in listener.incoming().flatten() {
            let _ = provide(call, &token, &forms);
        }
    });
    let mut config: Value = kubectl("config view --minify --flatten -o json").exits(0).json();
    config["users"][0]["user"] = json!({"auth-provider": {"name": "oidc", "config": settings}});
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, config.to_string()).unwrap();

    let g = Rig::with(namespace, file.path().to_str().unwrap(), "");
    let job = g.start("note up; hold end", json!({}));
    g.witness().wait_for_notes(1);
    // A session has a client of its own.
    wait_until("a session", || g.run(&format!("exec {job} -- echo inside")).text() == "inside\n");
    g.witness().release("end");
    g.ends_clean(&job, Succeeded);

    let refreshes: Vec<_> = refreshes.try_iter().collect();
    assert_eq!(refreshes, ["grant_type=refresh_token&refresh_token=firsttoken&client_id=kubectl"]);
    let expected =
        config.to_string().replace(EXPIRED, &id_token).replace("firsttoken", "secondtoken");
    assert!(fs::read_to_string(file.path()).unwrap() == expected);
    assert!(!g.server_output().contains(&id_token));
}

/// Makes a namespace's account an admin of the cluster, until it is dropped.
struct Binding(String);

impl Binding {
    fn of_default_account(namespace: &str) -> Self {
        let binding = format!("clusterrolebinding {namespace}");
        kubectl(&format!(
            "create {binding} --clusterrole cluster-admin --serviceaccount {namespace}:default"
        ))
        .exits(0);
        let question =
            format!("auth can-i list nodes --as system:serviceaccount:{namespace}:default");
        wait_until("the account's rights", || kubectl(&question).status.success());
        Self(binding)
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        kubectl(&format!("delete {}", self.0));
    }
}
