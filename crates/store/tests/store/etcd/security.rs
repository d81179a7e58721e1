//! TLS, client certificates and passwords.

use std::{path::Path, process::Command, time::Duration};

use ganger_store::{ClientCertificate, EtcdConfig, EtcdReader, Login, Read};
use serde_json::json;

use super::{
    Cluster,
    cluster::{address, encoded, with_long_lease},
    lead, wait_until,
};
use crate::{commit, put};

/// Writes `NAME.crt` and `NAME.key`. With no issuer, it is an authority.
fn certify(dir: &Path, name: &str, subject: &str, issuer: Option<&str>) -> ClientCertificate {
    let certificate = format!("{name}.crt");
    let key = format!("{name}.key");
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-noenc", "-newkey", "ec", "-pkeyopt", "group:P-256"]);
    openssl.args(["-subj", subject, "-out", &certificate, "-keyout", &key]);
    if let Some(issuer) = issuer {
        openssl.args(["-CA", &format!("{issuer}.crt"), "-CAkey", &format!("{issuer}.key")]);
        openssl.args(["-addext", "basicConstraints=CA:FALSE"]);
        openssl.args(["-addext", "subjectAltName=DNS:localhost"]);
    }
    let output = openssl.current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    ClientCertificate { certificate_file: dir.join(certificate), key_file: dir.join(key) }
}

/// Adds the user `ganger`, who may use the test's prefix and no more.
pub fn enable_auth(cluster: &Cluster) {
    for user in ["root", "ganger"] {
        cluster.call("auth/user/add", json!({ "name": user, "password": "sesame" }));
        cluster.call("auth/role/add", json!({ "name": user }));
        cluster.call("auth/user/grant", json!({ "user": user, "role": user }));
    }
    let prefix = json!({ "permType": "READWRITE", "key": encoded("/test/"), "range_end": encoded("/test0") });
    cluster.call("auth/role/grant", json!({ "name": "ganger", "perm": prefix }));
    cluster.call("auth/enable", json!({}));
}

pub fn login(password: &str) -> Option<Login> {
    Some(Login { user: "ganger".into(), password: password.into() })
}

fn assert_refused(config: &EtcdConfig, change: impl FnOnce(&mut EtcdConfig), complaint: &str) {
    let mut config = config.clone();
    change(&mut config);
    let outcome = EtcdReader::new(&config).and_then(|reader| reader.snapshot(|_| ()));
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(complaint) && !error.contains("sesame"), "{error}");
}

#[test]
#[ignore = "needs etcd"]
fn tls_a_client_certificate_and_a_password_work_and_each_mistake_in_them_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let certify = |name, subject, issuer| certify(dir.path(), name, subject, issuer);
    let ca = certify("ca", "/CN=ca", None);
    let other_ca = certify("other", "/CN=other", None);
    let server = certify("server", "/CN=etcd", Some("ca"));
    let client = certify("client", "/O=g", Some("ca"));
    let named = certify("cn", "/CN=g", Some("ca"));
    let cluster = Cluster::start(
        1,
        &[
            &format!("--listen-client-urls=http://{},https://localhost:2479", address(0)),
            &format!("--cert-file={}", server.certificate_file.display()),
            &format!("--key-file={}", server.key_file.display()),
            &format!("--trusted-ca-file={}", ca.certificate_file.display()),
            "--client-cert-auth",
        ],
    );
    let mut config = with_long_lease("etcds://localhost:2479/test");
    config.ca_file = Some(ca.certificate_file);
    config.client_certificate = Some(named.clone());
    wait_until("TLS is served", || EtcdReader::new(&config).unwrap().snapshot(|_| ()).is_ok());
    commit(&mut lead(&config).1, [put("a", "1")]).unwrap();

    enable_auth(&cluster);
    config.client_certificate = Some(client.clone());
    config.login = login("sesame");
    let (_leadership, mut store) = lead(&config);
    commit(&mut store, (0..500).map(|n| put(n.to_string(), ""))).unwrap();
    assert_eq!(store.reader().snapshot(|snapshot| snapshot.get(b"a")), Ok(Ok(Some("1".into()))));

    assert_refused(&config, |config| config.login = login("not sesame"), "authentication failed");
    assert_refused(&config, |config| config.login = None, "needs a user and a password");
    assert_refused(
        &config,
        |config| config.ca_file = Some(other_ca.certificate_file),
        "UnknownIssuer",
    );
    assert_refused(&config, |config| config.ca_file = None, "UnknownIssuer");
    assert_refused(
        &config,
        |config| config.client_certificate = None,
        "no member of etcd can serve",
    );
    assert_refused(&config, |config| config.client_certificate = Some(named), "CommonName");
    let mismatched = ClientCertificate { key_file: server.key_file, ..client };
    assert_refused(
        &config,
        |config| config.client_certificate = Some(mismatched),
        "does not go with",
    );
    for (url, complaint) in [
        ("etcds://127.0.0.1:2479/test", "not valid for name"),
        ("etcds://localhost:2479/elsewhere", "permission denied"),
    ] {
        let mut moved = with_long_lease(url);
        moved.ca_file = config.ca_file.clone();
        moved.login = config.login.clone();
        moved.client_certificate = config.client_certificate.clone();
        assert_refused(&moved, |_| (), complaint);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_token_is_fetched_when_needed_and_again_when_it_expires() {
    let dir = tempfile::tempdir().unwrap();
    let key = dir.path().join("secret");
    std::fs::write(&key, "a secret for signing").unwrap();
    let tokens = format!("--auth-token=jwt,priv-key={},sign-method=HS256,ttl=3s", key.display());
    let cluster = Cluster::start(1, &[&tokens]);
    let mut config = cluster.config();
    config.login = login("sesame");
    config.lease_ttl = Duration::from_secs(20);
    let (leadership, mut store) = lead(&config);
    enable_auth(&cluster);
    commit(&mut store, [put("a", "1")]).unwrap();

    // This token is younger than the store's.
    let credentials = json!({ "name": "ganger", "password": "sesame" });
    let token = cluster.call("auth/authenticate", credentials)["token"].take();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let is_valid = || {
        let request = agent.post(format!("http://{}/v3/kv/range", address(0)));
        let request = request.header("Authorization", token.as_str().unwrap());
        request.send(json!({ "key": encoded("/test/a") }).to_string()).is_ok()
    };
    assert!(is_valid());
    wait_until("tokens expire", || !is_valid());
    commit(&mut store, [put("a", "2")]).unwrap();
    assert!(leadership.is_held());
}
