//! Webhooks, and receivers that fail.

use std::net::TcpListener;

use base64::{Engine, engine::general_purpose::STANDARD};
use ganger_api::Webhook;
use ring::hmac;
use serde_json::Value;

use super::receiver::Receiver;
use crate::harness::{Sandbox, wait_until};

fn webhooks(g: &Sandbox) -> Vec<Webhook> {
    g.ok("webhook ls --json").json()
}

#[test]
fn notices_are_signed_and_come_in_order_after_refusals_and_a_crash() {
    let (g, receiver) = (Sandbox::new(), Receiver::new(503));
    let secret = g.ok(&format!("webhook add ops {}/in", receiver.url)).text().trim_end().to_owned();
    g.run("run -- false").exits(1);
    g.apply("--wait", "{kind: service, run: 'exit 1', backoff: 10ms, ready: {run: 'false'}}")
        .exits(1);
    wait_until("three to wait", || webhooks(&g)[0].waiting == 3);
    wait_until("the refusal to show", || g.ok("webhook ls").text().contains("503"));
    g.kill_server();
    receiver.answer_with(200);
    g.start_server();

    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
    let mut bodies = Vec::new();
    for post in receiver.accepted(3) {
        let [id, time, signature] =
            ["id", "timestamp", "signature"].map(|name| &post.headers[&format!("webhook-{name}")]);
        let tag = STANDARD.decode(signature.strip_prefix("v1,").unwrap()).unwrap();
        let signed = format!("{id}.{time}.{}", post.body);
        hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &key), signed.as_bytes(), &tag).unwrap();
        bodies.push(serde_json::from_str::<Value>(&post.body).unwrap());
    }
    let types: Vec<_> = bodies.iter().map(|body| body["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["job.ended", "service.deploy_failed", "service.crash_loop"]);
    assert_eq!(bodies[0]["data"]["job"]["state"], "failed");
    assert!(!g.ok("webhook ls --json").text().contains(&secret));
}

#[test]
fn a_notice_that_cannot_be_sent_is_logged_and_holds_nothing_up() {
    let (g, broken, sound) = (Sandbox::new(), Receiver::new(500), Receiver::new(200));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    g.ok(&format!("webhook add broken {}", broken.url));
    g.ok(&format!("webhook add silent http://{}", silent.local_addr().unwrap()));
    g.ok(&format!("webhook add sound {} --events template.run_skipped", sound.url));
    g.apply("", "{schedule: '@every 1s', tasks: {t: {run: sh hold t, resources: {cpu: 0.1}}}}")
        .exits(0);
    // A server that is held up also skips the runs that it missed.
    wait_until("word of the overlap", || {
        sound.accepted(1).iter().any(|post| post.body.contains("may not overlap"))
    });
    wait_until("the failure to be logged", || {
        g.server_output().contains("the webhook broken failed")
    });
    g.ok("run -- true");
    g.ok("webhook rm broken");
    assert_eq!(webhooks(&g).len(), 2);
    g.run("webhook add bad ftp://x").exits(2).mentions(&["http"]);
    for typo in ["job.finished", "service.*_failed"] {
        g.run(&format!("webhook add bad {} --events {typo}", sound.url)).exits(2).mentions(&[typo]);
    }
}
